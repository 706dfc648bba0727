//! Poolers, TLS, passwords, other versions and encodings, hidden rows and damaged indexes.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use sandbox::Options;
use sandbox::testing::*;

use crate::support::Pooler;
use crate::{EMPTY_T, T, reader, reported};

const DIFF: [&str; 2] = ["table-diff", "t"];

#[test]
fn a_pool_of_one_in_transaction_mode_is_enough_and_is_left_as_it_was() {
    let [n1, n2] = nodes();
    let wide = "insert into t select g, g, repeat('x', 900) from generate_series(1, 20000) g";
    on_all([&n1, &n2], &format!("{EMPTY_T}; {wide}"));
    n2.subscribe(&n1, "table t", "copy_data = false");
    n2.sql("update t set v = 0 where id = 19999");
    let [(_a, p1), (_b, p2)] = [&n1, &n2].map(Pooler::start);
    let settings =
        "select string_agg(name || setting, ' ') from pg_settings where name <> 'application_name'";
    let left_behind = || {
        n1.run(
            "psql",
            &["--port", &p1.port.to_string(), "--command", settings],
        )
    };
    let before = left_behind();
    for more in [&[][..], &["--resume"]] {
        let output = cli![p1, p2].run(&[&DIFF[..], more].concat());
        assert_eq!(
            reported(&output.exits(1).says("n1 -> n2"), "id"),
            [19999].into()
        );
    }
    cli![p1, p2].run(&["check"]).exits(0);
    assert_eq!(left_behind(), before);
}

#[test]
fn certificates_are_verified_and_scram_is_bound_to_the_channel() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let issue = |name: &str| {
        let (mut params, key) = (
            CertificateParams::new([name.into()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.distinguished_name.push(DnType::CommonName, name);
        (
            params.signed_by(&key, &authority).unwrap().pem(),
            key.serialize_pem(),
        )
    };
    let [n1, n2] = own_nodes([&Options::default(); 2]);
    for (node, method) in [(&n1, "cert"), (&n2, "scram-sha-256")] {
        let ((certificate, key), server) = (issue("localhost"), node.server());
        node.sql(&format!(
            "{T}; create role auditor login password 'hunter2'; grant select on t to auditor"
        ));
        node.sql("alter system set ssl = on");
        node.sql("alter system set ssl_ca_file = 'root.crt'");
        let access = format!(
            "hostssl all auditor 127.0.0.1/32 {method}\nhost all postgres 127.0.0.1/32 trust\n"
        );
        for (name, text) in [
            ("server.crt", certificate),
            ("server.key", key),
            ("root.crt", authority.pem()),
            ("pg_hba.conf", access),
        ] {
            server.write_file(format!("data/{name}"), text).unwrap();
        }
        server.restart().unwrap();
    }
    n2.sql("delete from t where id = 3");

    let cli = cli![];
    let (certificate, key) = issue("auditor");
    cli.write("root.crt", authority.pem());
    cli.write("auditor.crt", certificate);
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
    std::fs::set_permissions(cli.write("auditor.key", key), private).unwrap();
    let diff = |host: &str, password: &str| {
        let tls = format!(
            "user=auditor host={host} hostaddr=127.0.0.1 sslmode=verify-full sslrootcert=root.crt"
        );
        let a = format!(
            "{} {tls} sslcert=auditor.crt sslkey=auditor.key",
            n1.node_argument()
        );
        let b = format!(
            "{} {tls} password={password} channel_binding=require",
            n2.node_argument()
        );
        cli.run_bare(&["table-diff", "t", "-v", "--node", &a, "--node", &b])
            .never_says(password)
    };
    assert_eq!(
        reported(&diff("localhost", "hunter2").exits(1), "id"),
        [3].into()
    );
    diff("localhost", "hunter3")
        .exits(2)
        .says("n2")
        .says("password authentication failed");
    diff("other.invalid", "hunter2")
        .exits(2)
        .says("does not match host name");
}

#[test]
fn later_connections_go_to_the_host_that_the_first_one_chose() {
    let folder = tempfile::tempdir().unwrap();
    let open = std::os::unix::fs::PermissionsExt::from_mode(0o777);
    std::fs::set_permissions(&folder, open).unwrap();
    let sockets = folder.path().to_str().unwrap();
    let [n1] = own_nodes([&Options::default().set("unix_socket_directories", sockets)]);
    let [_, n2] = nodes();
    on_all([&n1, &n2], T);
    let either = format!(
        "{} host={sockets},localhost hostaddr=,127.0.0.1 port={},{}",
        n1.node_argument(),
        n1.port,
        n2.port
    );
    let second = n2.node_argument();
    let build = ["mtree", "build", "t", "--node", &either, "--node", &second];
    cli![].run_bare(&build).exits(0);
    assert_eq!(n1.count("pg_replication_slots"), 1);
}

#[test]
fn the_servers_own_time_limits_do_not_end_a_scan() {
    let [n1, n2] = newest_nodes();
    on_all([&n1, &n2], T);
    let limited = reader(&n1);
    n1.sql(&format!(
        "do $$ declare name text; begin
             for name in select s.name from pg_settings s where s.name ~ '^(statement|.*transaction.*)_timeout$' loop
                 execute format('alter role {} set %I = 1500', name);
             end loop;
         end $$",
        limited.user
    ));
    let slow = "case when id = 1 then pg_sleep(1.6) is not null else true end";
    cli![limited, n2]
        .run(&["table-diff", "t", "-F", slow])
        .exits(0);
}

#[test]
fn a_subscription_from_one_major_version_to_another_is_followed() {
    let ([n1], [_, n2]) = (nodes(), newest_nodes());
    let n1 = n1.sibling("n1", "");
    n1.sql(T);
    n2.sql(EMPTY_T);
    n2.subscribe(&n1, "table t", "");
    cli![n1, n2].run(&DIFF).exits(0).says("n1 -> n2");
    n2.sql("update t set v = 0 where id = 3");
    assert_eq!(
        reported(&cli![n1, n2].run(&DIFF).exits(1), "id"),
        [3].into()
    );
}

#[test]
fn text_is_compared_across_encodings_even_where_one_cannot_hold_it() {
    let [n1, utf8] = nodes();
    let n2 = utf8.sibling("n2", "encoding 'LATIN1'");
    let words = "create table t (word text primary key, id int, note text);
                 insert into t values ('café', 1, 'naïve'), ('ü', 2, 'ß')";
    on_all([&n1, &n2], words);
    cli![n1, n2].run(&DIFF).exits(0);
    n1.sql("insert into t values ('日本', 3, ''); update t set note = '語' where id = 1");
    assert_eq!(
        reported(&cli![n1, n2].run(&DIFF).exits(1), "id"),
        [1, 3].into()
    );
}

#[test]
fn row_level_security_that_can_hide_rows_gives_unknown() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], T);
    on_all(
        [&n1, &n2],
        "alter table t enable row level security; create policy few on t using (id < 50)",
    );
    n2.sql("delete from t where id = 99");
    let cli = cli![reader(&n1), reader(&n2)];
    cli.run(&DIFF)
        .exits(2)
        .says("row-level security")
        .says("BYPASSRLS");
    on_all(
        [&n1, &n2],
        &format!("alter role {}_reader bypassrls", n1.dbname()),
    );
    assert_eq!(reported(&cli.run(&DIFF).exits(1), "id"), [99].into());
}

#[test]
fn a_node_that_stops_answering_is_an_error_not_a_hang() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], T);
    let (proxy, behind) = n2.proxied();
    let cli = cli![n1, behind];
    cli.write(
        "pgparity.yaml",
        "postgres: {lock_timeout: 0, connection_timeout: 2}",
    );
    let _gate = n2.begin("select pg_advisory_xact_lock(1)");
    let running = cli.spawn(&[
        "table-diff",
        "t",
        "-F",
        "pg_advisory_xact_lock_shared(1) is not null",
    ]);
    n2.wait_for_blocked();
    proxy.freeze();
    running
        .wait()
        .exits(2)
        .says("n2: the server stopped answering");
}

/// A table whose index was built under one order of text, and is searched under another.
fn with_damaged_index(node: &Db) {
    node.sql(
        "create collation changes (provider = icu, locale = 'en');
         create table t (word text collate changes primary key, id int);
         insert into t select case when g % 2 = 0 then 'a' else 'B' end || g, g from generate_series(1, 2000) g",
    );
    node.sql(
        "update pg_index set indcollation = '950' where indrelid = 't'::regclass;
         update pg_attribute set attcollation = 950
         where attname = 'word' and attrelid in ('t'::regclass, 't_pkey'::regclass)",
    );
}

#[test]
fn a_damaged_index_hides_no_drift_and_is_named() {
    let [n1, n2] = newest_nodes();
    with_damaged_index(&n2);
    n1.sql("create table t (word text primary key, id int)");
    n1.sql("insert into t select case when g % 2 = 0 then 'a' else 'B' end || g, g from generate_series(1, 2000) g");
    let hidden = n2.sql(
        "set enable_hashjoin = off; set enable_mergejoin = off;
         select word, id from t a where (select count(*) from t b where b.word = a.word) = 0 limit 2",
    );
    let [(lost, lost_id), (doubled, doubled_id)] = [0, 1].map(|at| {
        let field = |column: usize| hidden[at][column].clone().unwrap();
        (field(0), field(1).parse::<i64>().unwrap())
    });
    let cli = cli![n1, n2];
    let finds = |args: &[&str], ids: &[i64]| {
        let output = cli
            .run(&[&DIFF[..], args].concat())
            .exits(1)
            .says("REINDEX INDEX public.t_pkey");
        assert_eq!(Vec::from_iter(reported(&output, "id")), ids);
        assert_eq!(
            output.diff_file()["summary"]["damaged_indexes"][0]["node"],
            "n2"
        );
    };

    n1.sql(&format!("delete from t where word = '{lost}'"));
    finds(&[], &[lost_id]);
    finds(&["-F", &format!("word = '{lost}'")], &[lost_id]);
    n2.sql(&format!("insert into t values ('{doubled}', {doubled_id})"));
    finds(&["--resume"], &[lost_id, doubled_id]);
    n2.subscribe(&n1, "table t", "copy_data = false");
    finds(&[], &[lost_id, doubled_id]);
}
