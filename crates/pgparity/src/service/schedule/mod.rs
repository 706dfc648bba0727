//! Turning the settings into the jobs to run.

mod when;

pub use when::{Due, When};

use super::fields::Fields;
use super::kind::Kind;
use crate::config::{ScheduleConfig, ScheduleJob};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::Job;

#[derive(Clone, Debug)]
pub struct Scheduled {
    pub name: String,
    pub kind: &'static Kind,
    pub job: Job,
    pub when: When,
}

impl Scheduled {
    /// Refuses now what would fail at every run.
    pub fn checked(mut self, cx: &Context) -> Result<Self> {
        let task = self.job.task();
        task.validate(cx)?;
        task.operands().0.nodes(cx)?;
        Ok(self)
    }
}

/// The enabled jobs of the settings.
pub fn from_settings(cx: &Context) -> Result<Vec<Scheduled>> {
    let (jobs, entries) = (&cx.settings.schedule_jobs, &cx.settings.schedule_config);
    let mut scheduled: Vec<Scheduled> = Vec::new();
    for entry in entries {
        let name = &entry.job_name;
        let fault = |what: &str| Error::input(format!("schedule_config: \"{name}\" {what}"));
        let job = match Vec::from_iter(jobs.iter().filter(|job| job.name == *name))[..] {
            [job] if !name.is_empty() => job,
            [_, _, ..] => return Err(fault("is defined twice in schedule_jobs")),
            _ => return Err(fault("is not the name of any entry in schedule_jobs")),
        };
        if entry.enabled {
            if scheduled.iter().any(|earlier| earlier.name == *name) {
                return Err(fault("is enabled twice"));
            }
            let built = build(job, entry).and_then(|job| job.checked(cx));
            scheduled.push(built.map_err(|e| e.context(format!("job {name}")))?);
        }
    }
    for job in jobs
        .iter()
        .filter(|job| !scheduled.iter().any(|s| s.name == job.name))
    {
        log::warn!(
            "job {} is not enabled in schedule_config, and will not run",
            job.name
        );
    }
    Ok(scheduled)
}

fn build(defined: &ScheduleJob, entry: &ScheduleConfig) -> Result<Scheduled> {
    let subjects = [
        ("table", "table-diff", &defined.table_name),
        ("schema", "schema-diff", &defined.schema_name),
        ("repset", "repset-diff", &defined.repset_name),
    ];
    let subjects = Vec::from_iter(subjects.iter().filter(|(.., name)| !name.is_empty()));
    let kind = match (defined.r#type.as_str(), &subjects[..]) {
        ("", [(_, command, _)]) => Kind::named(command)?,
        ("", _) => {
            return Err(Error::input(
                "give a type, or one of table_name, schema_name and repset_name",
            ));
        }
        (name, _) => Kind::named(name)?,
    };
    let mut args = defined.args.clone();
    let operands = subjects.iter().map(|(field, _, name)| (*field, *name));
    for (field, name) in operands.chain([("cluster", &defined.cluster_name)]) {
        if !name.is_empty() {
            args.insert(field.into(), name.as_str().into());
        }
    }
    let mut fields = Fields::read(kind, args)?;
    for name in &fields.unknown {
        log::warn!(
            "job {}: {} has no option {name}, which is ignored",
            defined.name,
            kind.command
        );
    }
    let node = fields
        .take("node")
        .map(serde_json::from_value::<Vec<String>>)
        .transpose();
    let node = node.map_err(|_| Error::input("node takes a list of NAME=CONNECTION"))?;
    let mut job = fields.into_job()?;
    job.task().operands().0.node = node.into_iter().flatten().map(Into::into).collect();
    let when = match (
        entry.run_frequency.as_str(),
        entry.crontab_schedule.as_str(),
    ) {
        _ if kind.listens() => When::Always,
        (every, "") if !every.is_empty() => When::every(every)?,
        ("", cron) if !cron.is_empty() => When::cron(cron)?,
        _ => {
            return Err(Error::input(
                "give either run_frequency or crontab_schedule",
            ));
        }
    };
    let name = defined.name.clone();
    Ok(Scheduled {
        name,
        kind,
        job,
        when,
    })
}
