//! The `when` language, translated to SQL so that values compare by their PostgreSQL type.
//!
//! A condition becomes an expression that gives `true`, `false` or, where it had to order a NULL,
//! `null`, each as text. `AND` and `OR` stop at the first operand that decides them.

use crate::sql;
use crate::sql::Sql;

const MOST_DEPTH: usize = 32;
const MOST_TOKENS: usize = 10_000;
/// The value before `IN` is written out again for each value of the list.
const MOST_BYTES_BEFORE_IN: usize = 256;

/// A column of a row, as SQL.
pub struct Operand {
    pub sql: Sql,
    /// A number beside a `real` must be read as one, or 0.1 would not equal 0.1.
    pub is_real: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Word(String),
    Quoted(String),
    Text(String),
    Number(String),
    Symbol(&'static str),
}

enum Value {
    Column(Operand),
    Number(String),
    Other(Sql),
    Condition(Sql),
}

type Parsed<T> = Result<T, String>;

/// Finds a side's column. The flag says that the side was in double quotes, and so names a node.
pub type Resolve<'a> = dyn FnMut(&str, bool, &str) -> Parsed<Operand> + 'a;

struct Parser<'a, 'b> {
    /// The next token is last.
    tokens: Vec<Token>,
    resolve: &'a mut Resolve<'b>,
    depth: usize,
}

pub fn translate(text: &str, resolve: &mut Resolve) -> Parsed<Sql> {
    let mut tokens = tokenize(text)?;
    tokens.reverse();
    let mut parser = Parser {
        tokens,
        resolve,
        depth: 0,
    };
    let condition = parser.or()?;
    match parser.tokens.is_empty() {
        true => Ok(condition),
        false => Err(parser.expected("AND, OR or the end")),
    }
}

/// A boolean expression as a condition.
pub fn condition(test: &Sql) -> Sql {
    sql!("coalesce(({test})::pg_catalog.text, 'null')", test)
}

fn tokenize(text: &str) -> Parsed<Vec<Token>> {
    const SYMBOLS: [&str; 11] = ["<=", ">=", "<>", "!=", "=", "<", ">", "(", ")", ",", "."];
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let run = |from: usize, part: fn(char) -> bool| {
            rest.split_at(
                rest[from..]
                    .find(|c| !part(c))
                    .map_or(rest.len(), |n| n + from),
            )
        };
        let (token, after) = if let Some(symbol) = SYMBOLS.iter().find(|s| rest.starts_with(*s)) {
            (Token::Symbol(symbol), &rest[symbol.len()..])
        } else if first == '\'' {
            quoted(rest, first).map(|(text, after)| (Token::Text(text), after))?
        } else if first == '"' {
            quoted(rest, first).map(|(name, after)| (Token::Quoted(name), after))?
        } else if first == '-' || first.is_ascii_digit() {
            let (number, after) = run(1, |c| c.is_ascii_digit() || c == '.');
            let mut parts = number.strip_prefix('-').unwrap_or(number).split('.');
            if parts.clone().count() > 2 || parts.any(str::is_empty) {
                return Err(format!("{number} is not a number"));
            }
            (Token::Number(number.to_owned()), after)
        } else if first.is_alphabetic() || first == '_' {
            let (word, after) = run(0, |c| c.is_alphanumeric() || c == '_' || c == '$');
            (Token::Word(word.to_owned()), after)
        } else {
            return Err(format!("unexpected {first:?}"));
        };
        tokens.push(token);
        if tokens.len() > MOST_TOKENS {
            return Err(format!(
                "a condition is limited to {MOST_TOKENS} words and signs"
            ));
        }
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn quoted(text: &str, quote: char) -> Parsed<(String, &str)> {
    crate::name::quoted(text, quote).ok_or_else(|| format!("a {quote} is not closed"))
}

impl Parser<'_, '_> {
    /// Takes a keyword or a symbol, if it comes next.
    fn take(&mut self, wanted: &str) -> bool {
        let matches = |token: &mut Token| match token {
            Token::Word(word) => word.eq_ignore_ascii_case(wanted),
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        };
        self.tokens.pop_if(matches).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Parsed<()> {
        (self.take(wanted).then_some(())).ok_or_else(|| self.expected(wanted))
    }

    fn expected(&self, wanted: &str) -> String {
        let found = match self.tokens.last() {
            None => "the end",
            Some(Token::Symbol(symbol)) => symbol,
            Some(Token::Word(t) | Token::Quoted(t) | Token::Text(t) | Token::Number(t)) => t,
        };
        format!("expected {wanted}, found {found}")
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed<Sql>) -> Parsed<Sql> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(format!("a condition may nest at most {MOST_DEPTH} deep"));
        }
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn or(&mut self) -> Parsed<Sql> {
        self.chain("OR", "false", |parser| {
            parser.chain("AND", "true", Self::not)
        })
    }

    /// The first operand that is not `neutral`.
    fn chain(
        &mut self,
        word: &str,
        neutral: &str,
        next: fn(&mut Self) -> Parsed<Sql>,
    ) -> Parsed<Sql> {
        let mut operands = vec![next(self)?];
        while self.take(word) {
            operands.push(next(self)?);
        }
        if operands.len() == 1 {
            return Ok(operands.remove(0));
        }
        let each = (operands.iter()).map(|one| sql!("nullif({one}, {neutral})", one, neutral));
        Ok(sql!(
            "coalesce({each}, {neutral})",
            each = Sql::list(each),
            neutral
        ))
    }

    fn not(&mut self) -> Parsed<Sql> {
        if self.take("NOT") {
            let inner = Value::Condition(self.nested(Self::not)?);
            return Ok(condition(&sql!("not {inner}", inner = inner.sql(false))));
        }
        let left = self.value()?;
        if self.take("IS") {
            let nulls = u32::from(!self.take("NOT"));
            self.expect("NULL")?;
            let left = left.sql(false);
            return Ok(condition(&sql!(
                "pg_catalog.num_nulls({left}) = {nulls}",
                left,
                nulls
            )));
        }
        let negated = self.take("NOT");
        if !matches!(left, Value::Condition(_)) && self.take("IN") {
            if !matches!(left, Value::Column(_))
                && left.sql(false).as_str().len() > MOST_BYTES_BEFORE_IN
            {
                return Err(format!(
                    "a constant before IN is limited to {MOST_BYTES_BEFORE_IN} bytes"
                ));
            }
            self.expect("(")?;
            let mut tests = vec![left.compare("=", &self.value()?)];
            while self.take(",") {
                tests.push(left.compare("=", &self.value()?));
            }
            self.expect(")")?;
            let any = Sql::join(tests, " or ");
            return Ok(condition(&sql!("({any}) <> {negated}", any, negated)));
        }
        let operators = ["=", "!=", "<>", "<", "<=", ">", ">="];
        match (
            operators
                .into_iter()
                .find(|sign| !negated && self.take(sign)),
            left,
        ) {
            (Some(sign), left) => Ok(condition(&left.compare(sign, &self.value()?))),
            (None, _) if negated => Err(self.expected("IN")),
            (None, Value::Condition(inner)) => Ok(inner),
            (None, _) => Err(self.expected("a comparison, IN or IS")),
        }
    }

    fn value(&mut self) -> Parsed<Value> {
        if self.take("(") {
            let inner = self.nested(Self::or)?;
            self.expect(")")?;
            return Ok(Value::Condition(inner));
        }
        if let Some(constant) = ["true", "false", "null"].into_iter().find(|c| self.take(c)) {
            return Ok(Value::Other(Sql::trusted(constant)));
        }
        let wanted = self.expected("a value such as n1.column");
        let (side, is_quoted) = match self.tokens.pop() {
            Some(Token::Text(text)) => return Ok(Value::Other(sql!("{text}", text))),
            Some(Token::Number(number)) => return Ok(Value::Number(number)),
            Some(Token::Word(side)) => (side, false),
            Some(Token::Quoted(side)) => (side, true),
            _ => return Err(wanted),
        };
        match (self.take("."), self.tokens.pop()) {
            (true, Some(Token::Word(column) | Token::Quoted(column))) => {
                (self.resolve)(&side, is_quoted, &column).map(Value::Column)
            }
            _ => Err(wanted),
        }
    }
}

impl Value {
    fn is_real(&self) -> bool {
        matches!(self, Self::Column(Operand { is_real: true, .. }))
    }

    fn sql(&self, beside_real: bool) -> Sql {
        match self {
            Self::Column(Operand { sql, .. }) | Self::Other(sql) => sql.clone(),
            Self::Number(number) if beside_real => sql!("{number}", number),
            Self::Number(number) => sql!("({number})", number = Sql::trusted(number)),
            Self::Condition(inner) => sql!("nullif({inner}, 'null')::pg_catalog.bool", inner),
        }
    }

    /// NULL equals NULL, and has no order.
    fn compare(&self, sign: &'static str, other: &Self) -> Sql {
        let is_condition = |value: &Self| matches!(value, Self::Condition(_));
        let sign = Sql::trusted(match sign {
            _ if is_condition(self) || is_condition(other) => sign,
            "=" => "is not distinct from",
            "!=" | "<>" => "is distinct from",
            order => order,
        });
        let (left, right) = (self.sql(other.is_real()), other.sql(self.is_real()));
        sql!("({left} {sign} {right})", left, sign, right)
    }
}
