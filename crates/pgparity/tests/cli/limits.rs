//! Files past the limits of `docs/reference/limits.md`, and files in another encoding.

use sandbox::cli;

use crate::drifted;

#[test]
fn a_file_that_is_too_large_or_not_in_utf_8_is_refused() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let diff = cli.run(&["table-diff", "t"]).exits(1);
    let plan = ["table-repair", "t", "-f", diff.diff_path(), "-p", "plan"];
    for (name, mib, command) in [
        ("pgparity.yaml", 1, &["check"][..]),
        ("pg_service.conf", 1, &["check", "shop"]),
        ("shop.json", 1, &["check", "shop"]),
        ("skip", 16, &["database-diff", "--skip-file", "skip"]),
        ("plan", 64, &plan),
        (
            "manifest",
            1024,
            &["database-repair", "-r", "n1", "--manifest", "manifest"],
        ),
        (
            "public_t_n1_n2_resume.json",
            1024,
            &["table-diff", "t", "--resume"],
        ),
    ] {
        let path = cli.write(name, b"\n\ncaf\xe9\n");
        cli.run(command)
            .exits(2)
            .says(&format!("{name}: line 3 is not in UTF-8"));
        let sparse = std::fs::File::create(&path).unwrap();
        sparse.set_len((mib << 20) + 1).unwrap();
        cli.run(command)
            .exits(2)
            .says(&format!("{name}: it is larger than {mib} MiB"));
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn a_file_without_an_end_is_refused() {
    cli![]
        .run(&["tasks", "--config", "/dev/zero"])
        .exits(2)
        .says("larger than 1 MiB");
}

#[test]
fn a_damaged_resume_file_is_refused() {
    // A scan saves its place when it fails, here at the last row.
    let [n1, n2] = drifted();
    sandbox::testing::on_all([&n1, &n2], "create table stop as select 10 id; analyze t");
    let cli = cli![n1, n2];
    let filter = "1 / (id - (select id from stop)) < 9";
    let scan = [
        "table-diff",
        "t",
        "--resume",
        "--max-rate",
        "50",
        "-F",
        filter,
    ];
    let failed = cli.run(&scan).exits(2).says("division by zero");
    let path = failed.file("resume", ".json");
    let whole: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    sandbox::testing::on_all([&n1, &n2], "update stop set id = 11");
    for (place, value, has_checksum) in [
        ("/plan/seed", 1, true),
        ("/digests/grouping/mask", u64::MAX, false),
        ("/digests/done/0", 99, false),
    ] {
        let mut saved = whole.clone();
        *saved.pointer_mut(place).unwrap() = value.into();
        if !has_checksum {
            saved["checksum"].take();
        }
        cli.write(path, saved.to_string());
        cli.run(&scan).exits(2).says("it is damaged");
    }
    cli.write(path, format!("\u{feff}{whole:#}").replace('\n', "\r\n"));
    assert_eq!(cli.run(&scan).says("resuming after").differing(), 3);
}
