//! A server's error as ours. Errors go to logs, manifests and the task history, none of which may
//! hold rows, so the values that a server quotes are taken out here, where its errors come in.

use super::{Error, Kind, sqlstate};

const SEE_THE_LOG: &str = "the node's log has the whole message, which can quote a row";

impl Error {
    /// An error from a node, without any value of a row.
    pub fn from_node(node: &str, error: pq::Error) -> Self {
        let kind = match error.kind {
            pq::ErrorKind::Cancelled => return Self::cancelled(),
            pq::ErrorKind::Connection => Kind::Connection,
            pq::ErrorKind::Server => Kind::Database,
            pq::ErrorKind::Client => Kind::Input,
        };
        let (message, help) = match censored(&error) {
            Some(message) => (message, Some(SEE_THE_LOG.to_owned())),
            None => {
                // Logical decoding refuses a plugin, not a role, and its own hint names the setting.
                let ours = remedy(kind, error.sqlstate.as_deref())
                    .filter(|_| error.source_file.as_deref() != Some("logical.c"));
                (error.message, ours.map(str::to_owned).or(error.hint))
            }
        };
        Self {
            kind,
            message: format!("{node}: {message}"),
            help,
            sqlstate: error.sqlstate,
        }
    }
}

fn remedy(kind: Kind, code: Option<&str>) -> Option<&'static str> {
    match code {
        Some(sqlstate::LOCK_NOT_AVAILABLE) => Some(
            "another session holds a lock that blocks this work; run the command again when it has finished",
        ),
        Some(sqlstate::INSUFFICIENT_PRIVILEGE) => Some(
            "grant the role what the message names; to compare a table it needs SELECT on it, \
             USAGE on its schema and, under row-level security, BYPASSRLS",
        ),
        _ if kind == Kind::Connection => {
            Some("check that the node is up, and that psql reaches it with the same settings")
        }
        _ => None,
    }
}

/// What may be said instead of a message that can quote a row.
fn censored(error: &pq::Error) -> Option<String> {
    const DATA_EXCEPTION: &str = "22";
    const SYNTAX_ERROR: &str = "42601";
    /// PL/pgSQL's own class, and those of other languages.
    const OF_ROUTINES: [&str; 3] = ["P0", "38", "39"];
    let code = error.sqlstate.as_deref()?;
    let file = error.source_file.as_deref().unwrap_or_default();
    let context = error
        .context
        .as_deref()
        .and_then(|text| text.lines().next());

    // A routine chooses its own words, and can choose its code too. This line only names it.
    let raise = context.filter(|line| line.ends_with(" RAISE") && !line.contains('"'));
    let is_raised = file == "pl_exec.c" && context.is_some_and(|line| line.contains("RAISE"))
        || ["plpy", "plperl", "pltcl"]
            .iter()
            .any(|l| file.starts_with(l));
    if is_raised || OF_ROUTINES.iter().any(|class| code.starts_with(class)) {
        let place = raise.map(|line| format!(" in {line}")).unwrap_or_default();
        return Some(format!(
            "a trigger or function raised the error {code}{place}"
        ));
    }

    // Some types, such as tsvector and hstore, call a value that they cannot read a syntax error.
    let in_statement = context.is_none()
        && (file.starts_with("parse") || ["scan.l", "gram.y", "analyze.c"].contains(&file));
    let in_setting = context.is_none() && file == "guc.c";
    let is_about_a_value = (code.starts_with(DATA_EXCEPTION) && !in_setting)
        || (code == SYNTAX_ERROR && !in_statement);
    without_values(&error.message).filter(|_| is_about_a_value)
}

/// The plain words at both ends of a message, if there is anything else between them. Quotation
/// marks vary with the server's language and some values have none, so no mark is looked for.
fn without_values(message: &str) -> Option<String> {
    let is_plain = |c: char| c.is_alphabetic() || "/-_,:".contains(c);
    let is_suspect = |word: &&str| !word.chars().all(is_plain);
    let mut words: Vec<_> = message.split_whitespace().collect();
    let (first, last) = (
        words.iter().position(is_suspect)?,
        words.iter().rposition(is_suspect)?,
    );
    words.splice(first..=last, ["…"]);
    Some(words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_go_however_they_are_quoted() {
        for (message, left) in [
            (
                "invalid input syntax for type integer: \"Ann B Lee\"",
                "invalid input syntax for type integer: …",
            ),
            (
                "value \"99999\" is out of range for type smallint",
                "value … is out of range for type smallint",
            ),
            (
                "ungültige Eingabesyntax für Typ integer: »Ann Lee«",
                "ungültige Eingabesyntax für Typ integer: …",
            ),
            ("valeur « Ann Lee » hors limites", "valeur … hors limites"),
            (
                "date field value out of range: 1980-13-01",
                "date field value out of range: …",
            ),
            (
                "malformed array literal: \"a\" b \"\nc\"",
                "malformed array literal: …",
            ),
        ] {
            assert_eq!(without_values(message).as_deref(), Some(left));
        }
        assert_eq!(without_values("division by zero"), None);
    }
}
