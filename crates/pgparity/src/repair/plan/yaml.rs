//! A YAML or JSON document as a tree in which every scalar is still its text, and every node
//! knows its line. A typed reader would pass numbers through `f64`.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const MOST_DEPTH: usize = 32;
/// With aliases expanded.
const MOST_NODES: usize = 5_000_000;
const MOST_BYTES: usize = (super::MOST_MIB << 20) as usize;

/// What is wrong with a plan, and on which line.
#[derive(Debug)]
pub struct Flaw {
    pub line: usize,
    pub message: String,
}

pub type Checked<T> = Result<T, Flaw>;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    value: Rc<Value>,
    /// The number of nodes in it, the length of their texts, and how deep they nest.
    size: usize,
    bytes: usize,
    depth: usize,
}

#[derive(Debug)]
enum Value {
    Scalar { text: String, plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

pub fn parse(text: &str) -> Checked<Node> {
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    // Each open container's line, anchor and children; first, the documents.
    let mut open = vec![(1, 0, Vec::<Node>::new())];
    let (mut nodes, mut bytes) = (0, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|e| flaw(e.marker().line(), e.info()))?;
        let mut line = span.start.line();
        let (value, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let (text, plain) = (
                    value.into_owned(),
                    matches!(style, ScalarStyle::Plain { .. }),
                );
                if text.contains('\0') {
                    return Err(flaw(line, "PostgreSQL cannot hold the character NUL"));
                }
                bytes += text.len();
                (Value::Scalar { text, plain }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push((line, anchor_id, Vec::new()));
                if open.len() > MOST_DEPTH {
                    return Err(too_large(line));
                }
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (start, anchor, children) = open.pop().expect("the parser pairs its events");
                line = start;
                match event {
                    Event::SequenceEnd { .. } => (Value::List(children), anchor),
                    _ => (map(children)?, anchor),
                }
            }
            Event::Alias { anchor_id, .. } => {
                let node = anchors.get(&anchor_id);
                let node = node.ok_or_else(|| flaw(line, "an alias lies inside its anchor"))?;
                nodes += node.size;
                bytes += node.bytes;
                if nodes > MOST_NODES || bytes > MOST_BYTES {
                    return Err(too_large(line));
                }
                open.last_mut().expect("the documents").2.push(node.clone());
                continue;
            }
            _ => continue,
        };
        let node = Node::new(line, value);
        nodes += 1;
        if nodes > MOST_NODES || bytes > MOST_BYTES || node.depth > MOST_DEPTH {
            return Err(too_large(line));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut().expect("the documents").2.push(node);
    }
    let mut documents = open.swap_remove(0).2.into_iter().filter(|d| !d.is_null());
    match (documents.next(), documents.next()) {
        (Some(document), None) => Ok(document),
        (None, _) => Err(flaw(1, "the plan is empty")),
        (_, Some(second)) => Err(second.flaw("a second document follows the plan")),
    }
}

fn flaw(line: usize, message: impl Into<String>) -> Flaw {
    let message = message.into();
    Flaw { line, message }
}

fn too_large(line: usize) -> Flaw {
    let (values, size) = (crate::text::count(MOST_NODES as u64), super::MOST_MIB);
    let limits = format!("{MOST_DEPTH} levels, {values} values and {size} MiB");
    flaw(
        line,
        format!("a plan is limited to {limits}, with aliases expanded"),
    )
}

/// Pairs keys with values, and merges in what `<<` names.
fn map(children: Vec<Node>) -> Checked<Value> {
    let (mut entries, mut merged, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for pair in children.chunks_exact(2) {
        match pair[0].text()? {
            "<<" => merged.extend(pair[1].items()),
            name if names.insert(name) => entries.push((pair[0].clone(), pair[1].clone())),
            name => return Err(pair[0].flaw(format!("{name} is given twice"))),
        }
    }
    for other in merged {
        for (key, value) in other.entries()? {
            if names.insert(key.text()?) {
                entries.push((key.clone(), value.clone()));
            }
        }
    }
    Ok(Value::Map(entries))
}

impl Node {
    fn new(line: usize, value: Value) -> Self {
        let children: Vec<_> = match &value {
            Value::Scalar { .. } => Vec::new(),
            Value::List(items) => items.iter().collect(),
            Value::Map(entries) => entries.iter().map(|(_, value)| value).collect(),
        };
        let own = match &value {
            Value::Scalar { text, .. } => text.len(),
            Value::List(_) => 0,
            Value::Map(entries) => entries.iter().map(|(key, _)| key.bytes).sum(),
        };
        Self {
            line,
            bytes: own + children.iter().map(|child| child.bytes).sum::<usize>(),
            size: 1 + children.iter().map(|child| child.size).sum::<usize>(),
            depth: 1 + children.iter().map(|child| child.depth).max().unwrap_or(0),
            value: Rc::new(value),
        }
    }

    pub fn flaw(&self, message: impl Into<String>) -> Flaw {
        flaw(self.line, message)
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true }
            if ["", "~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.value, Value::Map(_))
    }

    pub fn text(&self) -> Checked<&str> {
        match &*self.value {
            Value::Scalar { text, .. } => Ok(text),
            _ => Err(self.flaw("expected a single value")),
        }
    }

    /// A word of the language, in any case.
    pub fn word(&self) -> Checked<String> {
        Ok(self.text()?.trim().to_lowercase())
    }

    /// The elements of a list. Anything else is a list of itself.
    pub fn items(&self) -> &[Node] {
        match &*self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> Checked<&[(Node, Node)]> {
        match &*self.value {
            Value::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.flaw("expected keys with values")),
        }
    }

    /// The values of the keys that are known, where they are not null. Any other key is a flaw.
    pub fn fields<const N: usize>(&self, known: [&str; N]) -> Checked<[Option<&Node>; N]> {
        let mut values = [None; N];
        for (key, value) in self.entries()? {
            let name = key.text()?;
            let at = known
                .iter()
                .position(|known| *known == name)
                .ok_or_else(|| {
                    key.flaw(format!("unknown key {name}; expected {}", known.join(", ")))
                })?;
            values[at] = Some(value).filter(|value| !value.is_null());
        }
        Ok(values)
    }

    /// The node as JSON, with numbers as they were typed.
    pub fn json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let is_json = |text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        match &*self.value {
            _ if self.is_null() => "null".to_owned(),
            Value::Scalar { text, plain: true } if is_json(text) => text.clone(),
            Value::Scalar { text, .. } => quoted(text),
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(Self::json).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Map(entries) => {
                let member = |(key, value): &(Node, Node)| {
                    format!(
                        "{}: {}",
                        quoted(key.text().unwrap_or_default()),
                        value.json()
                    )
                };
                format!(
                    "{{{}}}",
                    Vec::from_iter(entries.iter().map(member)).join(", ")
                )
            }
        }
    }
}
