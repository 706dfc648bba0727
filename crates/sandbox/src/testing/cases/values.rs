use super::Case;
use super::Group::Values;

const NOTES: &str = "
    create table t (id int primary key, note text);
    insert into t values (1, 'kept'), (2, null)";

const NAMES: &str = "
    create table t (id int primary key, given text, family text);
    insert into t values (1, 'ann|marie', 'lee'), (2, 'joan', 'nash'), (3, null, 'cher')";

const BALANCES: &str = r#"
    create table t (id int primary key, amount numeric, doc jsonb);
    insert into t values (1, 12, '{"delta": 3}')"#;

const ARRAYS: &str = "
    create table t (id int primary key, items text[]);
    insert into t values
        (1, '{{p,q,r},{s,t,u}}'), (2, '[5:6]={p,q}'), (3, '{p,NULL}'), (4, '{}')";

const DOCUMENTS: &str = r#"
    create table t (id int primary key, parsed jsonb, verbatim json);
    insert into t values
        (1, 'null', null), (2, '[9007199254740993]', null), (3, null, '{"x":0,"y":1}')"#;

const OTHER_SETTINGS: &str = "
    do $$ begin execute format('
        alter database %1$I set timezone = ''America/St_Johns'';
        alter database %1$I set datestyle = ''German, DMY'';
        alter database %1$I set intervalstyle = sql_standard;
        alter database %1$I set bytea_output = escape;
        alter database %1$I set extra_float_digits = -2', current_database());
    end $$";

pub fn cases() -> Vec<Case> {
    vec![
        Values
            .case("null is not the empty string", NOTES)
            .on_n2("update t set note = '' where id = 2"),
        Values
            .case("null is not the word NULL", NOTES)
            .on_n2("update t set note = 'NULL' where id = 2"),
        Values
            .case("a separator moves between columns", NAMES)
            .on_n2("update t set given = 'ann', family = 'marie|lee' where id = 1"),
        Values
            .case("a letter moves between columns", NAMES)
            .on_n2("update t set given = 'joa', family = 'nnash' where id = 2"),
        Values
            .case("a null moves between columns", NAMES)
            .on_n2("update t set given = family, family = given where id = 3"),
        Values
            .case(
                "two rows trade values",
                "create table t (id int primary key, seat int);
                 insert into t values (1, 4), (2, 9)",
            )
            .on_n2("update t set seat = case id when 1 then 9 else 4 end")
            .differ(2),
        Values
            .case("a numeric changes sign", BALANCES)
            .on_n2("update t set amount = -amount"),
        Values
            .case("a number in jsonb changes sign", BALANCES)
            .on_n2(r#"update t set doc = '{"delta": -3}'"#),
        Values
            .case(
                "a bigint trades its halves",
                "create table t (id int primary key, big bigint); insert into t values (1, 1)",
            )
            .on_n2("update t set big = big << 32"),
        Values
            .case("an array is flattened", ARRAYS)
            .on_n2("update t set items = '{p,q,r,s,t,u}' where id = 1"),
        Values
            .case("an array loses its bounds", ARRAYS)
            .on_n2("update t set items = '{p,q}' where id = 2"),
        Values
            .case("a null element becomes a word", ARRAYS)
            .on_n2(r#"update t set items = '{p,"NULL"}' where id = 3"#),
        Values
            .case("an empty array becomes null", ARRAYS)
            .on_n2("update t set items = null where id = 4"),
        Values
            .case("JSON null is not null", DOCUMENTS)
            .on_n2("update t set parsed = null where id = 1"),
        Values
            .case(
                "a JSON number changes below a double's precision",
                DOCUMENTS,
            )
            .on_n2("update t set parsed = '[9007199254740992]' where id = 2"),
        Values
            .case("json keeps its spelling", DOCUMENTS)
            .on_n2(r#"update t set verbatim = '{"y":1, "x":0}' where id = 3"#),
        Values
            .case(
                "trailing zeros do not count",
                "create table t (id int primary key, amount numeric);
                 insert into t values (1, 700.000), (2, 0.25)",
            )
            .on_n2("update t set amount = 700.0 where id = 1")
            .differ(0),
        Values
            .case(
                "values that JSON and date libraries cannot hold",
                "create table t (id int primary key, ratio float8, amount numeric, at timestamptz);
                 insert into t values (1, 'NaN', 'NaN', 'infinity')",
            )
            .on_n1(
                "insert into t values (2, 'NaN', 'NaN', '-infinity'),
                     (3, '-Infinity', null, '0753-04-21 06:00+00 BC'),
                     (4, 0.1::float8 + 0.7::float8, null, null)",
            )
            .on_n2("insert into t values (4, 0.8, null, null)")
            .differ(3),
        Values
            .case(
                "one node prints values differently",
                r"create table t (id int primary key, at timestamptz, day date, span interval,
                                  raw bytea, ratio float8);
                  insert into t values (1, '2025-02-01 23:30+00', '2025-02-01', '-3 mons 4 days',
                                        '\x5c00fe', 1 / 3::float8)",
            )
            .only_n2_starts_with(OTHER_SETTINGS)
            .on_n1("insert into t select id + 1, at, day, span, raw, ratio from t"),
    ]
}
