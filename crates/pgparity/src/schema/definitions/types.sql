-- Enums, domains, ranges, and composite and base types.
select 'type', case t.typtype when 'e' then 'enum' when 'd' then 'domain' else 'type' end,
       n.nspname::text, t.typname::text, fact.*
from pg_type t join scope n on n.oid = t.typnamespace,
lateral (
    select 'definition', '', case t.typtype
        when 'e' then (
            select concat('ENUM (', string_agg(quote_literal(enumlabel), ', ' order by enumsortorder), ')')
            from pg_enum where enumtypid = t.oid)
        when 'd' then concat_ws(' ', 'DOMAIN AS', format_type(t.typbasetype, t.typtypmod),
            (select 'COLLATE ' || t.typcollation::regcollation from pg_type where oid = t.typbasetype and typcollation <> t.typcollation),
            'DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), case when t.typnotnull then 'NOT NULL' end)
        when 'c' then (
            select concat('(', string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                'COLLATE ' || nullif(nullif(attcollation, 0), 100)::regcollation), ', ' order by attnum), ')')
            from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped)
        when 'r' then (
            select concat_ws(', ', 'RANGE OF ' || format_type(rngsubtype, null),
                'COLLATION = ' || nullif(rngcollation, 0)::regcollation,
                'CANONICAL = ' || nullif(rngcanonical::oid, 0)::regprocedure, 'SUBTYPE_DIFF = ' || nullif(rngsubdiff::oid, 0)::regprocedure)
            from pg_range where rngtypid = t.oid)
        else concat('INPUT = ', t.typinput, ', OUTPUT = ', t.typoutput, ', INTERNALLENGTH = ', t.typlen)
    end, null::aclitem[]
    union all
    -- 17 lists a domain's NOT NULL here too.
    select 'constraint', conname::text, pg_get_constraintdef(oid), null from pg_constraint where contypid = t.oid and contype <> 'n'
    union all
    select 'owner', '', pg_get_userbyid(t.typowner)::text, null
    union all
    select 'grants', '', null, coalesce(t.typacl, acldefault('T', t.typowner))) fact
where t.typtype <> 'm' and t.typsubscript <> 'array_subscript_handler'::regproc
  and (t.typrelid = 0 or (select relkind from pg_class where oid = t.typrelid) = 'c')
  and t.oid not in (select objid from member where classid = 'pg_type'::regclass)
