//! Whose tasks a request may see.

use super::history::Origin;

/// Who is looking.
#[derive(Clone, Debug)]
pub enum Viewer {
    Caller {
        name: String,
        operator: bool,
    },
    /// Whoever reaches the monitoring port. They are shown no file.
    Monitor,
}

impl Viewer {
    /// The origins of the tasks that the viewer sees. `None` is all.
    pub fn origins(&self) -> Option<Vec<Origin>> {
        let Self::Caller { name, operator } = self else {
            return None;
        };
        let scheduled = operator.then_some(Origin::Schedule);
        Some(
            scheduled
                .into_iter()
                .chain([Origin::Api(name.clone())])
                .collect(),
        )
    }

    pub fn sees(&self, origin: &Origin) -> bool {
        self.origins()
            .is_none_or(|origins| origins.contains(origin))
    }
}
