-- What both nodes held before drift.sql ran on west.
create table orders (
    id bigint primary key, qty int, note text, price numeric(8, 2), weight float8, paid bool,
    placed timestamptz, due date, token uuid, tags text[], details jsonb, label bytea);
insert into orders
select n, n % 7, E'note\t"é" ' || n, n * 1.5, n / 3.0, n % 2 = 0,
       '2025-03-09 10:00Z'::timestamptz + n * interval '1.25 s', '2025-03-09'::date + n,
       md5(n::text)::uuid, array['a', null], jsonb_build_object('n', n), int4send(n)
from generate_series(1, 40) n;
create table visits (page text);
insert into visits values ('home'), ('home'), ('cart');
create sequence tickets;
