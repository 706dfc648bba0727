update orders set qty = 99, note = null where id = 2;
delete from orders where id = 39;
insert into orders (id, weight) values (41, 'NaN');
insert into visits values ('home');
select setval('tickets', 12);
