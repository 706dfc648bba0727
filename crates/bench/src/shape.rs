//! The tables. Each is named `orders`, has a column `qty`, and computes row `g` from `g` alone.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Shape {
    /// The reference: ten mixed columns under a bigint key
    Orders,
    /// A uuid key, in random physical order
    Uuid,
    /// A key of two text columns, in random physical order
    TextKey,
    /// Three integers
    Narrow,
    /// 200 columns
    Wide,
    /// About 1.5 kB of jsonb a row
    Jsonb,
    /// 16 kB a row, stored out of line
    Toast,
    /// The reference in 1,000 partitions
    Partitions,
    /// The reference without its key
    Keyless,
    ThreeNodes,
    FiveNodes,
}

/// A name, a type, and the value in row `g`.
type Column = (String, &'static str, String);

const PAYLOAD: [(&str, &str, &str); 9] = [
    ("customer_id", "int not null", "g * 7919 % 1000003"),
    ("sku", "text not null", "'SKU-' || g * 31 % 99991"),
    ("qty", "smallint", "g % 40"),
    ("price", "numeric(12,2)", "g * 137 % 10000000 / 100.0"),
    ("paid", "boolean", "g % 3 = 0"),
    ("ref", "uuid", "md5(g::text)::uuid"),
    (
        "created_at",
        "timestamptz",
        "timestamptz '2024-01-01 00:00+00' + g * interval '1.37 s'",
    ),
    (
        "note",
        "text",
        "case when g % 10 <> 0 then 'note ' || md5((g * 3)::text) end",
    ),
    (
        "attrs",
        "jsonb",
        "jsonb_build_object('c', g % 17, 't', 'x' || g % 101)",
    ),
];

const DOCUMENT: &str =
    "(select jsonb_object_agg('field' || f, jsonb_build_object('n', g * f % 9973,
    'tag', left(md5((g + f)::text), 12))) from generate_series(1, 24) f)";
const BLOB: &str = "(select string_agg(sha512(int8send(g * 256 + f)), '')
    from generate_series(0, 255) f)";

fn column((name, kind, value): (&str, &'static str, &str)) -> Column {
    (name.into(), kind, value.into())
}

impl Shape {
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.expect("no shape is hidden").get_name().into()
    }

    pub fn nodes(self) -> usize {
        match self {
            Self::ThreeNodes => 3,
            Self::FiveNodes => 5,
            _ => 2,
        }
    }

    pub fn usual_rows(self) -> u64 {
        match self {
            Self::Wide | Self::Jsonb => 200_000,
            Self::Toast => 20_000,
            _ => 2_000_000,
        }
    }

    fn key(self) -> Vec<Column> {
        let key: &[_] = match self {
            Self::Uuid => &[("id", "uuid", "md5('key' || g)::uuid")],
            Self::TextKey => &[
                ("tenant", "text", "'tenant-' || g * 7919 % 1009"),
                ("code", "text", "left(md5('key' || g), 20)"),
            ],
            Self::Narrow => &[("id", "int", "g::int")],
            _ => &[("id", "bigint", "g")],
        };
        key.iter().copied().map(column).collect()
    }

    fn payload(self) -> Vec<Column> {
        let qty = column(("qty", "int", "g % 40"));
        match self {
            Self::Narrow => vec![qty, column(("bin", "int", "g * 7919 % 1000003"))],
            Self::Jsonb => vec![qty, column(("document", "jsonb", DOCUMENT))],
            Self::Toast => vec![qty, column(("blob", "bytea", BLOB))],
            Self::Wide => {
                let mixed = (0..198).map(|n| {
                    let (kind, value) = match n % 4 {
                        0 => ("int", format!("g * {n} % 1000003")),
                        1 => ("text", format!("'v' || g * {n} % 9973")),
                        2 => ("boolean", format!("g % {n} = 0")),
                        _ => ("bigint", format!("g * {n}")),
                    };
                    (format!("c{n}"), kind, value)
                });
                [qty].into_iter().chain(mixed).collect()
            }
            _ => PAYLOAD.map(column).into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub shape: Shape,
    pub rows: u64,
    /// Whether each node holds the rows in a physical order of its own.
    pub reordered: bool,
}

fn list(columns: &[Column], part: impl Fn(&Column) -> String) -> String {
    Vec::from_iter(columns.iter().map(part)).join(", ")
}

impl Table {
    /// The database that holds it. Shapes that differ only in their number of nodes share one.
    pub fn database(&self) -> String {
        let shape = match self.shape.nodes() {
            2 => self.shape,
            _ => Shape::Orders,
        };
        let order = if self.reordered { "_reordered" } else { "" };
        format!("{}_{}{order}", shape.name().replace('-', "_"), self.rows)
    }

    pub fn is_reference(&self) -> bool {
        self.shape == Shape::Orders && !self.reordered
    }

    pub fn is_keyed(&self) -> bool {
        self.shape != Shape::Keyless
    }

    pub fn key_names(&self) -> Vec<String> {
        self.shape.key().into_iter().map(|c| c.0).collect()
    }

    fn columns(&self) -> Vec<Column> {
        [self.shape.key(), self.shape.payload()].concat()
    }

    /// Scripts that create and fill it on a node.
    pub fn load(&self, node: usize) -> Vec<String> {
        let columns = list(&self.columns(), |(name, kind, _)| format!("{name} {kind}"));
        let mut create = format!("create table orders ({columns})");
        if self.shape == Shape::Partitions {
            create += " partition by range (id)";
            let step = self.rows.div_ceil(1000);
            for n in 0..1000 {
                let (from, to) = (n * step, (n + 1) * step);
                let to = if n == 999 {
                    "maxvalue".into()
                } else {
                    to.to_string()
                };
                create += &format!(
                    "; create table part{n} partition of orders for values from ({from}) to ({to})"
                );
            }
        }
        let mut fill = self.insert(1, self.rows);
        if self.reordered && node > 0 {
            fill += &format!(" order by hashint8extended(g, {node})");
        }
        let mut scripts = vec![create, fill];
        if self.is_keyed() {
            let key = self.key_names().join(", ");
            scripts.push(format!("alter table orders add primary key ({key})"));
        }
        scripts
    }

    pub fn insert(&self, first: u64, last: u64) -> String {
        let values = list(&self.columns(), |column| column.2.clone());
        format!(
            "insert into orders select {values}
             from (select generate_series({first}::bigint, {last}) g) numbers"
        )
    }

    /// `count` on the reference table, in proportion to this one's size. Small counts stay as
    /// they are, as far as the table has the rows.
    pub fn scaled(&self, count: u64) -> u64 {
        match count {
            ..=1000 => count.min(self.rows),
            _ => count * self.rows / Shape::Orders.usual_rows(),
        }
    }

    /// Changes `count` rows, spread evenly. Another `offset` picks other rows.
    pub fn update(&self, count: u64, offset: u64) -> String {
        let (step, key) = (self.rows / count.max(1), self.shape.key());
        let first = 1 + offset * 7 % step;
        let (names, values) = (self.key_names().join(", "), list(&key, |c| c.2.clone()));
        format!(
            "update orders set qty = qty + 1
             from generate_series({first}::bigint, {}, {step}) g where ({names}) = ({values})",
            count * step
        )
    }

    /// How many rows a diff lists for `count` changed ones: without a key, the old and the new.
    pub fn differing(&self, count: u64) -> u64 {
        if self.is_keyed() { count } else { 2 * count }
    }
}
