use super::Case;
use super::Group::Repair;

pub fn cases() -> Vec<Case> {
    vec![
        Repair
            .case(
                "identity and generated columns",
                "create table t (id int generated always as identity primary key, qty int,
                                 dozens int generated always as (qty / 12) stored);
                 insert into t (qty) values (12), (24)",
            )
            .on_n1("update t set qty = 120 where id = 2; insert into t (qty) values (36)")
            .differ(2),
        Case {
            after_repair: Some("select exists (select from line)"),
            ..Repair
                .case(
                    "a changed parent keeps its cascading children",
                    "create table t (id int primary key, qty int);
                     create table line (parent int references t on delete cascade);
                     insert into t values (1, 10);
                     insert into line values (1)",
                )
                .on_n2("update t set qty = 11")
        },
        Repair
            .case(
                "two rows trade unique values",
                "create table t (id int primary key, login text not null unique);
                 insert into t values (1, 'ada'), (2, 'bob')",
            )
            .on_n2(
                "update t set login = upper(login);
                 update t set login = case id when 1 then 'bob' else 'ada' end",
            )
            .differ(2),
        Repair
            .case(
                "a trigger would stamp the repaired row",
                "create table t (id int primary key, qty int, revision int);
                 insert into t values (1, 10, 0);
                 create function stamp() returns trigger language plpgsql
                     as $$ begin new.revision := new.revision + 1; return new; end $$;
                 create trigger stamp before insert or update on t
                     for each row execute function stamp()",
            )
            .on_n2("update t set qty = 11"),
    ]
}
