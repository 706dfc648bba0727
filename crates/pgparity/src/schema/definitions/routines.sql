-- Functions, procedures and aggregates, named with the types of their arguments.
select 'function', case p.prokind when 'p' then 'procedure' when 'a' then 'aggregate' else 'function' end,
       n.nspname::text, p.proname || '(' || oidvectortypes(p.proargtypes) || ')', fact.*
from pg_proc p join scope n on n.oid = p.pronamespace,
lateral (
    select 'definition', '', case when p.prokind <> 'a' then rtrim(pg_get_functiondef(p.oid), E'\n') else (
        select concat_ws(', ',
            'SFUNC = ' || aggtransfn::oid::regprocedure, 'STYPE = ' || format_type(aggtranstype, null),
            'INITCOND = ' || quote_literal(agginitval), 'FINALFUNC = ' || nullif(aggfinalfn::oid, 0)::regprocedure,
            'COMBINEFUNC = ' || nullif(aggcombinefn::oid, 0)::regprocedure,
            'MSFUNC = ' || nullif(aggmtransfn::oid, 0)::regprocedure, 'MINVFUNC = ' || nullif(aggminvtransfn::oid, 0)::regprocedure,
            'MFINALFUNC = ' || nullif(aggmfinalfn::oid, 0)::regprocedure, 'MINITCOND = ' || quote_literal(aggminitval),
            'SORTOP = ' || nullif(aggsortop, 0)::regoperator,
            'SERIALFUNC = ' || nullif(aggserialfn::oid, 0)::regprocedure, 'DESERIALFUNC = ' || nullif(aggdeserialfn::oid, 0)::regprocedure,
            'SSPACE = ' || nullif(aggtransspace, 0), 'MSSPACE = ' || nullif(aggmtransspace, 0),
            case when aggfinalextra then 'FINALFUNC_EXTRA' end, case when aggmfinalextra then 'MFINALFUNC_EXTRA' end,
            'FINALFUNC_MODIFY = ' || case aggfinalmodify when 's' then 'SHAREABLE' when 'w' then 'READ_WRITE' end,
            'MFINALFUNC_MODIFY = ' || case aggmfinalmodify when 's' then 'SHAREABLE' when 'w' then 'READ_WRITE' end,
            'PARALLEL = ' || case p.proparallel when 's' then 'SAFE' when 'r' then 'RESTRICTED' end,
            case when aggkind <> 'n' then 'ORDERED AFTER ' || aggnumdirectargs || ' ARGUMENTS' end,
            case when aggkind = 'h' then 'HYPOTHETICAL' end)
        from pg_aggregate where aggfnoid = p.oid) end, null::aclitem[]
    union all
    select 'owner', '', pg_get_userbyid(p.proowner)::text, null
    union all
    select 'grants', '', null, coalesce(p.proacl, acldefault('f', p.proowner))) fact
where p.oid not in (select objid from member where classid = 'pg_proc'::regclass)
  -- The constructors of a range type come with it.
  and not exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'i' offset 0)
