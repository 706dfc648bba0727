//! The ways in which major versions print one definition differently.

/// Words that became keywords after 14, so that only later versions quote them as names.
const NEW_KEYWORDS: [&str; 13] = [
    "json",
    "json_array",
    "json_arrayagg",
    "json_exists",
    "json_object",
    "json_objectagg",
    "json_query",
    "json_scalar",
    "json_serialize",
    "json_table",
    "json_value",
    "merge_action",
    "system_user",
];

/// The words that end a `FROM` clause. The server prints keywords in capitals, and names never.
const AFTER_FROM: [&str; 10] = [
    "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "FOR", ";",
];

/// The text as every version could have printed it.
pub fn neutral(text: &str, is_query: bool) -> String {
    let tokens = tokens(text);
    let words: Vec<_> = tokens.iter().map(|token| token.trim_end()).collect();
    let needless = match is_query {
        true => sole_qualifiers(&words),
        false => vec![false; words.len()],
    };
    let mut neutral = String::with_capacity(text.len());
    for at in (0..words.len()).filter(|&at| !needless[at]) {
        let bare = words[at]
            .strip_prefix('"')
            .and_then(|word| word.strip_suffix('"'));
        neutral += bare
            .filter(|word| NEW_KEYWORDS.contains(word))
            .unwrap_or(words[at]);
        neutral += &tokens[at][words[at].len()..];
    }
    neutral
}

/// Names, literals and single signs, each with the space after it.
fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let word_end = |from: usize| {
            rest[from..]
                .find(|c| !is_word(c))
                .map_or(rest.len(), |at| from + at)
        };
        let past = |from: usize, end: &str| {
            rest[from..]
                .find(end)
                .map_or(rest.len(), |at| from + at + end.len())
        };
        let length = match first {
            '\'' | '"' => {
                let mut end = past(1, &rest[..1]);
                while rest[end..].starts_with(first) {
                    end = past(end + 1, &rest[..1]);
                }
                end
            }
            '$' if rest[word_end(1)..].starts_with('$') => {
                let tag = word_end(1) + 1;
                past(tag, &rest[..tag])
            }
            _ if is_word(first) => word_end(0),
            _ => first.len_utf8(),
        };
        let after = rest[length..].trim_start();
        tokens.push(&rest[..rest.len() - after.len()]);
        rest = after;
    }
    tokens
}

/// From 16 on, a view over one table does not put that table's name before its columns. Marks
/// each such name, and its dot.
fn sole_qualifiers(words: &[&str]) -> Vec<bool> {
    let mut marked = vec![false; words.len()];
    let alias = sole_source(words);
    // For each open parenthesis, whether it is or lies in a subquery, where every version qualifies.
    let mut open = Vec::new();
    for (at, &word) in words.iter().enumerate() {
        let in_subquery = open.last() == Some(&true);
        let ahead = |n: usize| words.get(at + n).copied().unwrap_or_default();
        match word {
            "(" => open.push(in_subquery || matches!(ahead(1), "SELECT" | "WITH" | "VALUES")),
            ")" => _ = open.pop(),
            _ => {}
        }
        // A schema can have the table's name, and come before a function, type, collation or table.
        let is_column = ahead(1) == "."
            && ahead(2) != "*"
            && ahead(3) != "("
            && !matches!(words[..at], [.., ":", ":"] | [.., "COLLATE"])
            && !(open.is_empty() && matches!(words[..at], [.., "FROM" | "ONLY"]));
        if Some(word) == alias && is_column && !in_subquery {
            marked[at..at + 2].fill(true);
        }
    }
    marked
}

/// The name of the only item of the outermost `FROM`, if there is just one and it is no join.
fn sole_source<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut depth = 0;
    let outermost = words.iter().copied().filter(|&word| {
        depth += i32::from(word == "(") - i32::from(word == ")");
        depth == 0 && word != ")"
    });
    let outermost: Vec<_> = outermost.collect();
    if outermost
        .iter()
        .any(|w| matches!(*w, "UNION" | "INTERSECT" | "EXCEPT"))
    {
        return None;
    }
    let from = outermost
        .into_iter()
        .skip_while(|&word| word != "FROM")
        .skip(1);
    let from: Vec<_> = from
        .take_while(|word| !AFTER_FROM.contains(word) && *word != "TABLESAMPLE")
        .collect();
    from.last().copied().filter(|_| !from.contains(&","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(old: &str, new: &str) -> bool {
        neutral(old, true) == neutral(new, true)
    }

    #[test]
    fn only_the_sole_table_may_go_unnamed() {
        assert!(same(
            "SELECT t.a FROM s.t WHERE (t.b > 0);",
            "SELECT a FROM s.t WHERE (b > 0);"
        ));
        assert!(same("SELECT t.json FROM s.t;", "SELECT \"json\" FROM s.t;"));
        for (old, new) in [
            (
                "SELECT a.id FROM (s.a FULL JOIN s.b USING (id));",
                "SELECT id FROM (s.a FULL JOIN s.b USING (id));",
            ),
            ("SELECT t.f(t.a) FROM t.t;", "SELECT f(a) FROM t.t;"),
            (
                "SELECT (t.a)::t.text FROM t.t;",
                "SELECT (a)::text FROM t.t;",
            ),
            ("SELECT 1 FROM t.pg_class t;", "SELECT 1 FROM pg_class t;"),
            ("SELECT 't.a' FROM s.t;", "SELECT 'a' FROM s.t;"),
            (
                "SELECT 'it''s  so' FROM s.t;",
                "SELECT 'it''s so' FROM s.t;",
            ),
            ("SELECT '\"json\"' FROM s.t;", "SELECT 'json' FROM s.t;"),
            ("AS $f$ a  b $f$", "AS $f$ a b $f$"),
        ] {
            assert!(!same(old, new), "{old}");
        }
    }
}
