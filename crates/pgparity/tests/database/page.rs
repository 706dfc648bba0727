//! The web page of a run, in a real browser.

use sandbox::testing::*;
use serde_json::json;

use crate::browser::{Browser, DOWN, ENTER, TAB};

const HOSTILE: &str = r#"</script><img src=x onerror="document.title='owned'"><!--"#;

fn open(cli: &Cli, output: &Output) -> Browser {
    let browser = Browser::start(cli.dir());
    browser.open(&format!("file://{}", output.file("", ".html")));
    browser
}

fn downloaded_plan(cli: &Cli) -> &'static str {
    wait_until("the download", || {
        cli.dir().join("repair-plan.json").exists()
    });
    "repair-plan.json"
}

#[test]
fn hostile_names_and_values_stay_text_and_the_page_can_be_searched() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        r#"create table "<img src=x>" ("<b>" text primary key, "__proto__" text); create table same ();
           create table t (id int primary key, note text, qty int, same int);
           insert into t values (1, 'invoice 1042 paid', 1, 0), (2, null, 2, 0), (3, repeat('x', 5000) || 'a', 3, 0)"#,
    );
    n1.sql(&format!(r#"insert into "<img src=x>" values ($${HOSTILE}$$, 'a'); create view v as select $${HOSTILE}$$ as a"#));
    n2.sql(&format!(
        r#"insert into "<img src=x>" values ($${HOSTILE}$$, $${HOSTILE}$$ || E'\u202e'); create view v as select 'b' as a;
           update t set note = case id when 1 then 'invoice 1092 paid' when 2 then '' else repeat('x', 5000) || 'b' end;
           update t set qty = 7 where id = 2"#
    ));
    let cli = cli![n1, n2];
    let browser = open(
        &cli,
        &cli.run(&["database-diff", "--output", "html"]).exits(1),
    );
    assert_eq!(browser.texts("h1"), ["✘ DATABASES DO NOT MATCH"]);
    assert_eq!(browser.texts("img, article b:not(button b)"), [""; 0]);
    assert_eq!(browser.texts("#object-0 .rows tbody th"), [HOSTILE]);
    assert_eq!(
        browser.texts("#object-0 .rows td .value"),
        ["a".into(), format!("{HOSTILE}\\u{{202e}}")]
    );

    browser.press("/public.t");
    assert_eq!(browser.texts(".objects tbody th"), ["public.t"]);
    assert_eq!(browser.texts("mark"), ["4", "9", "2", "7", "a", "b"]);
    assert_eq!(browser.texts(".none"), ["NULL", "empty"]);
    assert_eq!(browser.texts(".bars button"), ["note3", "qty1"]);
    browser.click(".bars button:nth-child(2)");
    assert_eq!(browser.texts(".rows tbody th"), ["2"]);
    browser.eval("document.getElementById('search').value = ''");
    browser.press("/1092");
    assert_eq!(browser.texts(".rows tbody th"), ["1"]);
    browser.click("#statuses .different");
    assert_eq!(browser.texts("article"), [""; 0]);

    let backgrounds = ["light", "dark"].map(|scheme| {
        browser.prefer(scheme);
        browser.eval("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_eq!(
        browser.eval("performance.getEntriesByType('resource').length"),
        0
    );
    assert_eq!(browser.log(), json!([]));
}

#[test]
fn a_plan_chosen_by_keyboard_repairs_the_table() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        "create table t (id int8, tag text, v text, primary key (id, tag))",
    );
    n1.sql("insert into t values (1, 'a', 'one'), (2, 'b\"', 'one'), (3, 'c', 'one'), (9007199254740993, 'd', 'one')");
    n2.sql("insert into t values (1, 'a', 'two'), (2, 'b\"', 'two'), (4, 'e', 'two'), (9007199254740993, 'd', 'two')");
    let cli = cli![n1, n2];
    let output = cli
        .run(&["table-diff", "t", "--output", "html"])
        .exits(1)
        .says("Wrote report to");
    let browser = open(&cli, &output);
    assert_eq!(browser.texts("option:checked"), ["Choose…"; 7]);
    assert_eq!(browser.texts("#download:disabled").len(), 1);

    let focus = |label: &str| {
        let focused = || {
            browser.eval("document.activeElement.ariaLabel ?? document.activeElement.textContent")
        };
        assert!(
            (0..30).any(|_| (browser.press(TAB), focused()).1 == label),
            "no way to {label}"
        );
    };
    for (label, option) in [
        ("Action for all 5 rows of public.t", 1),
        ("Action for row 2, b\"", 3),
        ("Action for row 9007199254740993, d", 2),
    ] {
        focus(label);
        browser.press(&DOWN.repeat(option));
    }
    focus("Download repair plan");
    browser.press(ENTER);
    let plan = downloaded_plan(&cli);
    cli.run(&[
        "table-repair",
        "t",
        "--diff-file",
        output.diff_path(),
        "--repair-plan",
        plan,
    ])
    .exits(0);
    for node in [n1, n2] {
        assert_eq!(
            node.column("select id || v from t order by id"),
            ["1one", "3one", "9007199254740993two"]
        );
    }
}

#[test]
fn the_command_on_the_page_repairs_rows_that_the_page_leaves_out() {
    let [n1, n2, n3] = nodes();
    on_all(
        [&n1, &n2, &n3],
        "create table t (id int primary key, v int); insert into t select generate_series(1, 6000), 0; create table bag (v int)",
    );
    n2.sql("update t set v = 1 where id <= 2950 or id = 6000; insert into bag values (1), (1)");
    let cli = cli![n1, n2, n3];
    let browser = open(
        &cli,
        &cli.run(&["schema-diff", "public", "-o", "html"]).exits(1),
    );
    let page = browser.texts("#differences").concat();
    assert!(
        page.contains("holds the first 2,000 of 2,951 rows") && page.contains("public_t_diffs-"),
        "{page}"
    );
    let filled = "[...document.querySelector('#object-1 .histogram').children].map((bar) => Number(bar.title !== '')).join('')";
    assert_eq!(
        browser.eval(filled),
        format!("{}{}1", "1".repeat(30), "0".repeat(29))
    );

    browser.click("#plan option:nth-child(3)");
    browser.click("#download");
    downloaded_plan(&cli);
    let command = browser.texts("#plan code").concat();
    let args = command
        .split(' ')
        .filter(|word| !["pgparity", "--dry-run"].contains(word));
    cli.run(&Vec::from_iter(args)).exits(0);
    for node in [n1, n2, n3] {
        assert_eq!([node.count("t where v = 1"), node.count("bag")], [2951, 2]);
    }
}
