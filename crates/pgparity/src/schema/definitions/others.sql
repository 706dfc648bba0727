-- Schemas, extensions, and the rarer kinds of object.
select 'schema', 'schema', '', n.nspname::text, fact.*
from scope n,
-- 15 gave the schema public another owner, and took CREATE on it away from everyone.
lateral (select n.nspname = 'public' and run.oldest < 15 and run.newest >= 15 as stock from run) public,
lateral (
    select 'definition', '', 'SCHEMA', null::aclitem[]
    union all
    select 'owner', '', pg_get_userbyid(n.nspowner)::text, null where not public.stock
    union all
    select 'grants', '', null, array(
        select item from unnest(coalesce(n.nspacl, acldefault('n', n.nspowner))) item
        where not (public.stock and exists (select from aclexplode(array[item]) where grantee in (0, n.nspowner))))) fact
where n.oid not in (select objid from member where classid = 'pg_namespace'::regclass)

union all
select 'default privileges', 'default privileges', '', concat_ws(' ', 'for', pg_get_userbyid(d.defaclrole), 'in ' || n.nspname),
       'grants', case d.defaclobjtype when 'r' then 'on tables' when 'S' then 'on sequences' when 'f' then 'on functions'
                                      when 'T' then 'on types' when 'n' then 'on schemas' else 'on large objects' end,
       null, d.defaclacl
from run, pg_default_acl d left join scope n on n.oid = d.defaclnamespace
where n.oid is not null or (run.whole and d.defaclnamespace = 0)

union all
-- Each major version ships its own versions of the extensions.
select 'extension', 'extension', '', e.extname::text, 'definition', '',
       concat('EXTENSION SCHEMA ', e.extnamespace::regnamespace, case when run.oldest = run.newest then ' VERSION ' || e.extversion end), null
from run, pg_extension e where run.whole or e.extnamespace in (select oid from scope)

union all
select o.kind, o.kind, coalesce(n.nspname::text, ''), o.name, 'definition', '', o.definition, null
from run, (
    select 'collation', c.tableoid, c.oid, c.collnamespace, c.collname::text, concat_ws(', ',
        'PROVIDER = ' || c.collprovider::text,
        'LOCALE = ' || coalesce(j ->> 'colllocale', j ->> 'colliculocale', c.collcollate::text),
        case when c.collprovider = 'c' then 'LC_CTYPE = ' || c.collctype end, 'RULES = ' || (j ->> 'collicurules'),
        case when not c.collisdeterministic then 'NOT DETERMINISTIC' end)
    from pg_collation c, to_jsonb(c) j where c.oid >= 16384
    union all
    select 'operator', tableoid, oid, oprnamespace, concat(oprname, '(', format_type(oprleft, null), ', ', format_type(oprright, null), ')'),
           concat_ws(', ', 'FUNCTION = ' || oprcode::oid::regprocedure,
               'COMMUTATOR = ' || nullif(oprcom, 0)::regoperator, 'NEGATOR = ' || nullif(oprnegate, 0)::regoperator,
               'RESTRICT = ' || nullif(oprrest::oid, 0)::regproc, 'JOIN = ' || nullif(oprjoin::oid, 0)::regproc,
               case when oprcanhash then 'HASHES' end, case when oprcanmerge then 'MERGES' end)
    from pg_operator where oid >= 16384
    union all
    select 'text search configuration', c.tableoid, c.oid, c.cfgnamespace, c.cfgname::text, concat_ws(', ',
        (select 'PARSER = ' || prsname from pg_ts_parser where oid = c.cfgparser),
        (select string_agg(maptokentype || ': ' || mapdict::regdictionary, ', ' order by maptokentype, mapseqno)
         from pg_ts_config_map where mapcfg = c.oid))
    from pg_ts_config c where c.oid >= 16384
    union all
    select 'text search dictionary', d.tableoid, d.oid, d.dictnamespace, d.dictname::text,
           concat_ws(', ', (select 'TEMPLATE = ' || tmplname from pg_ts_template where oid = d.dicttemplate), d.dictinitoption)
    from pg_ts_dict d where d.oid >= 16384
    union all
    select 'cast', c.tableoid, c.oid, 0, format_type(castsource, null) || ' AS ' || format_type(casttarget, null), concat_ws(' ',
        case castmethod when 'f' then 'WITH FUNCTION ' || castfunc::regprocedure when 'i' then 'WITH INOUT' else 'WITHOUT FUNCTION' end,
        case castcontext when 'a' then 'AS ASSIGNMENT' when 'i' then 'AS IMPLICIT' end)
    from pg_cast c
    where c.oid >= 16384 and not exists (select from pg_depend where classid = c.tableoid and objid = c.oid and deptype = 'i')
    union all
    select 'event trigger', tableoid, oid, 0, evtname::text, concat_ws(' ',
        'ON', evtevent, 'WHEN TAG IN ' || evttags::text, 'EXECUTE FUNCTION', evtfoid::regprocedure,
        case evtenabled when 'D' then '-- DISABLED' when 'R' then '-- ENABLE REPLICA' when 'A' then '-- ENABLE ALWAYS' end)
    from pg_event_trigger
    union all
    -- A server's options say where it is, which each node may have to say in its own way.
    select 'server', s.tableoid, s.oid, 0, s.srvname::text, 'FOREIGN DATA WRAPPER ' || w.fdwname
    from pg_foreign_server s join pg_foreign_data_wrapper w on w.oid = s.srvfdw
) o(kind, classid, objid, namespace, name, definition) left join scope n on n.oid = o.namespace
where (n.oid is not null or (run.whole and o.namespace = 0))
  and (o.classid, o.objid) not in (select classid, objid from member)
