//! Says briefly, at the start, what is wrong and what waits for approval.

use rhagent_core::Problem;
use rhagent_core::text::counted;

use super::engine::Engine;

impl Engine {
    /// The first few faults in the settings, one line for all others, and one for what is unapproved.
    pub async fn start_up_notes(&self) -> Vec<String> {
        const MAX_SETTINGS_SHOWN: usize = 3;
        let config = self.parts().config.clone();
        let one_line = |problem: &Problem| {
            let whole = problem.to_string();
            let lines = whole
                .lines()
                .enumerate()
                .filter_map(|(at, line)| if at == 0 { Some(line) } else { line.strip_prefix("  help: ") });
            lines.collect::<Vec<_>>().join("; ")
        };
        let mut notes: Vec<String> = config.problems.iter().take(MAX_SETTINGS_SHOWN).map(one_line).collect();
        // The user did not write these, and `check` lists them.
        let folders = || config.setups.iter().filter(|setup| setup.is_permissive).flat_map(|setup| &setup.folders);
        let is_own = |problem: &&Problem| {
            let place = std::path::PathBuf::from(problem.error.place().split(':').next().unwrap_or_default());
            problem.severity == rhagent_core::Severity::Error
                || folders().all(|(_, folder, _)| !place.starts_with(folder))
        };
        let others: Vec<String> =
            self.problems().await.iter().filter(is_own).map(one_line).filter(|line| !notes.contains(line)).collect();
        notes.extend(others.first().map(|first| match others.len() - 1 {
            0 => first.clone(),
            more => format!("{first} (and {}; `rhagent check` lists them)", counted(more, "more problem")),
        }));
        let mut pending = config.trust.pending();
        pending.retain(|it| it.kind != rhagent_config::GUARD);
        if !pending.is_empty() {
            let named: Vec<String> = pending.iter().take(3).map(|it| format!("{} {}", it.kind, it.name)).collect();
            let more = if pending.len() > named.len() {
                format!(" and {} more", pending.len() - named.len())
            } else {
                String::new()
            };
            notes.push(format!(
                "note: not approved, so not in use: this project's {}{more}. Review with `rhagent trust`",
                named.join(", ")
            ));
        }
        notes
    }
}
