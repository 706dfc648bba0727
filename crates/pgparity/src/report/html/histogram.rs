//! Where differing rows lie, along their key and along the time of their last commit.

use serde::Serialize;

use crate::catalog::ValueKind;
use crate::report::terminal::shorten;

const BINS: usize = 60;
const LABEL_WIDTH: usize = 40;

/// How a value's text is placed on a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Number,
    Time,
    Uuid,
    Text,
}

/// The least and greatest of some values.
pub struct Extent {
    axis: Axis,
    ends: Option<[(f64, String); 2]>,
}

#[derive(Serialize)]
pub struct Histogram {
    #[serde(skip)]
    axis: Axis,
    /// The bytes that all texts share, which say nothing about their places.
    #[serde(skip)]
    shared: usize,
    #[serde(skip)]
    range: (f64, f64),
    from: String,
    to: String,
    /// For each bin, its count and the first value that fell in it.
    bins: Vec<(u64, String)>,
    /// The rows that have no such value.
    unplaced: u64,
}

impl Axis {
    pub fn of(kind: ValueKind) -> Self {
        use ValueKind::*;
        match kind {
            Int2 | Int4 | Int8 | Float4 | Float8 | Numeric => Self::Number,
            Date | Timestamp | Timestamptz => Self::Time,
            Uuid => Self::Uuid,
            _ => Self::Text,
        }
    }

    /// A rough place, good for drawing and nothing else.
    fn place(self, text: &str, shared: usize) -> Option<f64> {
        match self {
            Self::Number => text.parse().ok().filter(|n: &f64| n.is_finite()),
            Self::Time => {
                let time: jiff::civil::DateTime = text.trim_end_matches("+00").parse().ok()?;
                Some(
                    time.duration_since(jiff::civil::DateTime::ZERO)
                        .as_secs_f64(),
                )
            }
            Self::Uuid => u32::from_str_radix(text.get(..8)?, 16).ok().map(f64::from),
            Self::Text => {
                let bytes = text.bytes().skip(shared).chain([0; 6]).take(6);
                Some(bytes.fold(0.0, |place, byte| place * 256.0 + f64::from(byte)))
            }
        }
    }
}

impl Extent {
    pub fn new(axis: Axis) -> Self {
        Self { axis, ends: None }
    }

    pub fn see(&mut self, text: &str) {
        let Some(place) = self.axis.place(text, 0) else {
            return;
        };
        let owned = || (place, text.to_owned());
        let [least, greatest] = self.ends.get_or_insert_with(|| [owned(), owned()]);
        if (place, text) < (least.0, &least.1) {
            *least = owned();
        } else if (place, text) > (greatest.0, &greatest.1) {
            *greatest = owned();
        }
    }

    /// An empty histogram over the values seen, if there were any.
    pub fn histogram(self) -> Option<Histogram> {
        let [(_, from), (_, to)] = self.ends?;
        let shared = from
            .bytes()
            .zip(to.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        Some(Histogram {
            axis: self.axis,
            shared,
            range: (
                self.axis.place(&from, shared)?,
                self.axis.place(&to, shared)?,
            ),
            from: shorten(&from, LABEL_WIDTH),
            to: shorten(&to, LABEL_WIDTH),
            bins: vec![Default::default(); BINS],
            unplaced: 0,
        })
    }
}

impl Histogram {
    pub fn add(&mut self, text: Option<&str>) {
        let Some((text, place)) = text.and_then(|t| Some((t, self.axis.place(t, self.shared)?)))
        else {
            self.unplaced += 1;
            return;
        };
        let (from, to) = self.range;
        let share = if to > from {
            (place - from) / (to - from)
        } else {
            0.5
        };
        let (count, first) = &mut self.bins[((share * BINS as f64) as usize).min(BINS - 1)];
        if *count == 0 {
            *first = shorten(text, LABEL_WIDTH);
        }
        *count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(axis: Axis, values: &[&str]) -> (Vec<(usize, u64)>, u64) {
        let mut extent = Extent::new(axis);
        values.iter().for_each(|value| extent.see(value));
        let mut histogram = extent.histogram().unwrap();
        values.iter().for_each(|value| histogram.add(Some(value)));
        let counts = histogram.bins.iter().map(|bin| bin.0).enumerate();
        (counts.filter(|&(_, n)| n > 0).collect(), histogram.unplaced)
    }

    #[test]
    fn values_fall_where_they_lie_between_the_ends() {
        let ends_and_middle = vec![(0, 1), (30, 1), (59, 1)];
        assert_eq!(
            filled(Axis::Number, &["9", "-100", "118", "NaN"]),
            (ends_and_middle.clone(), 1)
        );
        let times = [
            "2025-01-01 00:00:00+00",
            "2025-01-02",
            "2025-01-03 00:00:00",
            "infinity",
        ];
        assert_eq!(filled(Axis::Time, &times), (ends_and_middle.clone(), 1));
        assert_eq!(
            filled(Axis::Text, &["customer-c", "customer-a", "customer-b"]),
            (ends_and_middle, 0)
        );
        assert_eq!(filled(Axis::Number, &["7", "7"]), (vec![(30, 2)], 0));
    }
}
