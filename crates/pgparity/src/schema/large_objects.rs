//! Comparing large objects, by a SHA-256 digest of each that its node computes.

use std::collections::BTreeMap;

use super::findings::{Finding, Findings, Key, absent, agreed};
use crate::error::{Error, Result};
use crate::node::{Access, Columns, Session};
use crate::report::manifest::Difference;
use crate::sql::Sql;
use crate::text::{count, plural};
use crate::{parallel, sql};

const KIND: &str = "large object";

/// The objects that a node digests in one transaction.
const PAGE: usize = 5000;

/// The differing objects that are listed one by one. The rest are counted.
const LISTED: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
struct Digest {
    /// The size and digest in words; `None` if the role may not read the object.
    content: Option<String>,
    access: Option<String>,
}

type Digests = BTreeMap<u32, Vec<Option<Digest>>>;

/// Compares every large object. `settle` waits for replication, and is called only if one differs.
pub fn compare(
    sessions: &mut [Session],
    grants: bool,
    findings: &mut Findings,
    settle: impl FnOnce(&mut [Session]) -> Result<bool>,
) -> Result<()> {
    let nodes: Vec<_> = sessions.iter().map(|s| s.name().to_owned()).collect();
    let (mut suspects, mut unlisted, mut equal) = (Vec::new(), 0, None);
    let mut count_equal = |same| equal = Some((same, equal.take().map_or(1, |(_, n)| n + 1)));
    let mut after = Some(0u32);
    while let Some(start) = after {
        after = page_end(sessions, start)?;
        let range = sql!(
            "m.oid > {start} and m.oid <= {end}",
            start,
            end = after.unwrap_or(u32::MAX)
        );
        for (oid, digests) in read(sessions, &range, grants)? {
            match judge(&nodes, &digests) {
                Finding::Same(same) => count_equal(same),
                _ if suspects.len() < LISTED => suspects.push(oid),
                _ => unlisted += 1,
            }
        }
    }
    if !suspects.is_empty() {
        settle(sessions)?;
        let chosen = sql!(
            "m.oid = any(array[{oids}]::oid[])",
            oids = Sql::list(&suspects)
        );
        let mut confirmed = false;
        for (oid, digests) in read(sessions, &chosen, grants)? {
            match judge(&nodes, &digests) {
                Finding::Same(same) => count_equal(same),
                finding => {
                    confirmed |= !matches!(finding, Finding::Unknown(_));
                    let object = findings.add(&Key::new(KIND, "", &oid.to_string()), KIND, finding);
                    object.differences = differences(&nodes, &digests);
                }
            }
        }
        if unlisted > 0 {
            let note = format!(
                "not the same on every node, and past the first {}, which are listed",
                count(LISTED as u64)
            );
            let finding = match confirmed {
                true => Finding::Different(note),
                false => Finding::Unknown(Error::database(note).help("run the command again")),
            };
            findings.add(
                &Key::new(KIND, "", &format!("{} more", count(unlisted))),
                KIND,
                finding,
            );
        }
    }
    if let Some((same, total)) = equal {
        findings.add(
            &Key::new(KIND, "", &plural(total, KIND)),
            KIND,
            Finding::Same(same),
        );
    }
    Ok(())
}

fn judge(nodes: &[String], digests: &[Option<Digest>]) -> Finding {
    if let Some(missing) = absent(nodes, digests.iter().map(Option::is_some)) {
        return missing;
    }
    if let Some(node) = digests.iter().flatten().position(|d| d.content.is_none()) {
        let denied = Error::database(format!(
            "{}: permission denied for the large object",
            nodes[node]
        ));
        return Finding::Unknown(denied.help(
            "grant the role SELECT ON LARGE OBJECT, connect as the owner, or pass --skip large-objects",
        ));
    }
    match agreed(digests) {
        Some(same) => Finding::Same(same.into()),
        None => Finding::Different(Difference::summary(&differences(nodes, digests))),
    }
}

fn differences(nodes: &[String], digests: &[Option<Digest>]) -> Vec<Difference> {
    let part = |part: &str, text: fn(&Digest) -> &Option<String>| {
        let texts: Vec<_> = digests.iter().map(|d| text(d.as_ref()?).clone()).collect();
        (texts.iter().all(Option::is_some) && agreed(&texts).is_none()).then(|| Difference {
            part: part.to_owned(),
            name: String::new(),
            definitions: nodes.iter().cloned().zip(texts).collect(),
        })
    };
    let parts = [
        part("content", |d| &d.content),
        part("grants", |d| &d.access),
    ];
    parts.into_iter().flatten().collect()
}

/// The OID up to which no node has more than a page of objects after `start`; `None` at the end.
fn page_end(sessions: &mut [Session], start: u32) -> Result<Option<u32>> {
    let query = sql!(
        "select oid from pg_largeobject_metadata where oid > {start} order by oid offset {page} limit 1",
        start,
        page = PAGE
    );
    let ends = parallel::each(sessions.iter_mut(), |session| {
        session.transact(Access::Read, &query)?.optional(0)
    })?;
    Ok(ends.into_iter().flatten().min())
}

/// Reads with `lo_get`, since only a superuser may read `pg_largeobject`, whose pages can differ
/// for equal contents anyway. The digests of an object's pieces are chained, to bound memory.
fn read(sessions: &mut [Session], condition: &Sql, grants: bool) -> Result<Digests> {
    let query = sql!(
        "select m.oid,
                case when (select rolsuper from pg_roles where rolname = current_user)
                       or current_setting('lo_compat_privileges')::bool
                       or exists (select from aclexplode(acl) where privilege_type = 'SELECT'
                                  and (grantee = 0 or pg_has_role(grantee, 'usage')))
                then (with recursive piece(size, is_last, digest) as (
                          select 0::int8, false, ''::bytea
                          union all
                          select size + length(data), length(data) < {piece}, sha256(digest || data)
                          from piece, lateral (select lo_get(m.oid, size, {piece}) as data offset 0) got
                          where not is_last)
                      select size || ' bytes, digest ' || encode(digest, 'hex') from piece where is_last) end,
                case when {grants} then concat('owner ', pg_get_userbyid(lomowner), (
                    select string_agg(distinct concat(', ', coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                                                      ': ', privilege_type) collate \"C\", '')
                    from aclexplode(acl))) end
         from pg_largeobject_metadata m, coalesce(lomacl, acldefault('L', lomowner)) acl
         where {condition}",
        piece = 1u32 << 20,
        grants,
        condition,
    );
    let answers = parallel::each(sessions.iter_mut(), |session| {
        session.transact(Access::Snapshot, &query)
    })?;
    let mut digests = Digests::new();
    for (node, rows) in answers.iter().enumerate() {
        for row in rows.iter() {
            let on_nodes = digests
                .entry(row.parse(0)?)
                .or_insert_with(|| vec![None; answers.len()]);
            on_nodes[node] = Some(Digest {
                content: row.optional(1)?,
                access: row.optional(2)?,
            });
        }
    }
    Ok(digests)
}
