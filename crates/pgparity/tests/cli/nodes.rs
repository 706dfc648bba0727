//! Naming nodes: connection strings, the service file and the cluster file.

use sandbox::testing::own_nodes;
use sandbox::{Options, cli};
use serde_json::{Value, json};

use crate::{drifted, section};

#[test]
fn a_node_is_a_uri_keywords_or_a_service() {
    let [n1, n2] = drifted();
    let cli = cli![];
    let uri = format!("n1={}", n1.server().uri(n1.dbname()));
    let run = || {
        cli.run(&[
            "table-diff",
            "--node",
            &uri,
            "--node",
            "n2=service=west",
            "t",
        ])
    };
    run().exits(2).says("n2: ").says("\"west\" not found");
    cli.write("pg_service.conf", section("west", &n2));
    assert_eq!(run().differing(), 3);
    // The user's own file comes first, as it does for psql.
    std::fs::write(cli.home().join(".pg_service.conf"), section("west", &n1)).unwrap();
    run().exits(2).says("the same database");
}

#[test]
fn a_cluster_comes_from_the_service_file_and_a_lone_operand_is_the_table() {
    let [n1, n2] = drifted();
    let cli = cli![];
    let shared = section("shop", &n1);
    let own = format!(
        "[shop.n2]\nport={}\n[shop.n1]\n[shop.down]\nhost=/absent\n",
        n2.port
    );
    cli.write(
        "pg_service.conf",
        format!("{shared}{own}[other]\nnot ours to judge\n"),
    );
    assert_eq!(
        cli.run(&["table-diff", "shop", "t", "-n", "n2, n1"])
            .differing(),
        3
    );
    cli.run(&["table-diff", "shop", "t", "--nodes=all"])
        .exits(2)
        .says("error: down: ");
    cli.run(&["table-diff", "shop", "t", "-n", "n1"])
        .exits(2)
        .says("at least two nodes");
    cli.run(&["table-diff", "shop", "t", "-n", "n1,n3"])
        .exits(2)
        .says("no node named n3");
    cli.run(&["table-diff", "shops", "t"])
        .exits(2)
        .says("its clusters are: shop");
    cli.run(&["table-diff", "shop"])
        .exits(2)
        .says("no nodes are named");

    cli.write("pgparity.yaml", "default_cluster: shop");
    assert_eq!(cli.run(&["table-diff", "t", "-n", "n1,n2"]).differing(), 3);
    cli.run(&["table-diff", "t", "-n", "n1,n2", "-d", "absent"])
        .exits(2)
        .says("\"absent\" does not exist");
    let [a, b] = [&n1, &n2].map(|node| node.node_argument());
    assert_eq!(
        cli.run(&["table-diff", "t", "--node", &a, "--node", &b])
            .differing(),
        3
    );
    cli.run(&["table-diff", "shop", "t", "--node", &a])
        .exits(2)
        .says("two nodes are named n1");
}

#[test]
fn a_service_file_as_people_type_it_is_read_and_an_ambiguous_one_is_refused() {
    let [n1, n2] = drifted();
    let cli = cli![];
    let clean = section("shop.n1", &n1) + &section("shop.n2", &n2);
    let run = |text: &str| {
        cli.write("pg_service.conf", text);
        cli.run(&["table-diff", "shop", "t"])
    };
    let typed = clean
        .replace('=', " =\t")
        .replace("host", "Host")
        .replace('\n', " \r\n; note\r\n\t");
    assert_eq!(run(&format!("\u{feff}{typed}")).differing(), 3);
    assert_eq!(run(&clean.replace('\n', "\r")).differing(), 3);
    for (line, cause) in [
        ("port=1", "line 11: [shop.n2] sets port twice"),
        ("ssl_mode=require", "libpq has no keyword ssl_mode"),
        ("password secret", "line 11: expected keyword=value"),
        ("sslmode='disable'", "the quotes or the comment"),
        ("sslmode=disable  # for now", "the quotes or the comment"),
        ("[shop.n3", "no closing ]"),
        ("[shop.a/b]", "cannot name a node"),
        ("sslmode=require", "SSL"),
    ] {
        run(&format!("{clean}{line}\n"))
            .exits(2)
            .says(cause)
            .never_says("secret");
    }
}

#[test]
fn a_legacy_cluster_file_gives_its_active_nodes() {
    let [n1, n2] = drifted();
    let cli = cli![];
    let node = |name: &str, active: &str, port: Value| json!({"name": name, "is_active": active, "public_ip": "127.0.0.1", "port": port});
    let database =
        |name: &str| json!({"db_name": name, "db_user": n1.user, "db_password": "secret"});
    let mut file = json!({
        "json_version": "1.1",
        "cluster_name": "shop",
        "pgedge": {"databases": [database("postgres"), database(n1.dbname())]},
        "node_groups": [
            node("n1", "on", json!(n1.port.to_string())),
            node("n2", "Yes", json!(n2.port)),
            node("spare", "off", json!(n2.port)),
        ],
    });
    let run = |file: &Value, dbname| {
        cli.write("shop.json", format!("\u{feff}{file:#}"));
        cli.run(&["table-diff", "shop", "t", "-d", dbname])
            .never_says("secret")
    };
    assert_eq!(run(&file, n1.dbname()).differing(), 3);
    run(&file, "other").exits(2).says("does not list other");
    file["node_groups"][2]["is_active"] = json!("of");
    run(&file, n1.dbname())
        .exits(2)
        .says("is_active of spare must be on or off");
    file["cluster_name"] = json!("store");
    run(&file, n1.dbname())
        .exits(2)
        .says("cluster_name is store");
    file["pgedge"] = json!("secret");
    run(&file, n1.dbname()).exits(2).says("shop.json: line 4");
}

#[test]
fn a_malformed_or_misplaced_connection_string_never_shows_its_password() {
    let cli = cli![];
    let uri = "postgresql://ann:secret@127.0.0.1/app";
    for args in [
        &["--node", "a=postgresql://ann:secret%zz@127.0.0.1/app"][..],
        &["--node", "a=postgresql://ann:my@secret@127.0.0.1/app"],
        &["--node", "a=postgresql://ann:secret/secret@127.0.0.1/app"],
        &["--node", "a=postgresql://ann:12/secret@127.0.0.1/app"],
        &["--node", "a=postgresql://ann:secret@[::1/app"],
        &["--node", "a=password=my secret"],
        &["--node", "a=password='secret"],
        &["--node", uri],
        &[
            "--node",
            "postgresql://ann:secret@127.0.0.1/app?sslmode=require",
        ],
        &[uri],
        &["b", uri],
        &["--nod", uri],
        &[&format!("--max-diff-rows={uri}")],
        &["--node", "a=", "-n", uri],
        &[
            "--node",
            "a=host=/absent",
            "--node",
            "b=host=/absent",
            "-d",
            uri,
        ],
    ] {
        let args = [&["table-diff", "t", "--json", "--debug"], args].concat();
        cli.run(&args).exits(2).never_says("secret");
    }
    cli.run(&["tasks", "--json"])
        .says("FAILED")
        .never_says("secret");
}

#[test]
fn a_password_comes_from_the_node_or_from_pgpass() {
    let options = Options::default().password("p@ss: word");
    let [n1] = own_nodes([&options]);
    let n2 = n1.sibling("n2", "");
    for node in [&n1, &n2] {
        node.run("psql", &["-c", "create table t (id int)"]);
    }
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t"])
        .exits(2)
        .says("no password supplied");
    let pgpass = cli.home().join(".pgpass");
    std::fs::write(&pgpass, "*:*:*:*:p@ss\\: word\n").unwrap();
    std::fs::set_permissions(&pgpass, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    cli.run(&["table-diff", "t", "--debug"])
        .exits(0)
        .never_says("p@ss");

    let cli = cli![];
    let sections = section("shop.n1", &n1) + &section("shop.n2", &n2);
    cli.write(
        "pg_service.conf",
        format!("[shop]\npassword=p@ss: word\n{sections}"),
    );
    cli.run(&["table-diff", "shop", "t", "--debug"])
        .exits(0)
        .never_says("p@ss");
}

#[test]
fn the_settings_for_sessions_reach_the_nodes_unless_a_node_has_its_own() {
    let [n1, n2] = drifted();
    let view = "create view v as select current_setting('application_name') = 'audit'
                and current_setting('statement_timeout') = '7s' and current_setting('lock_timeout') = '2s' as ok";
    n1.sql(view);
    n2.sql("create view v as select true as ok");
    let cli = cli![n2];
    cli.write(
        "pgparity.yaml",
        "postgres: {application_name: audit, statement_timeout: 7000, tcp_keepalives_idle: 0}",
    );
    let run = |more: &str| cli.run(&["table-diff", "v", "--node", &(n1.node_argument() + more)]);
    run("").exits(0);
    run(" application_name=own").exits(1);

    cli.write("pgparity.yaml", "cert_auth: {use_cert_auth: true}");
    run("").exits(2).says("SSL");
}
