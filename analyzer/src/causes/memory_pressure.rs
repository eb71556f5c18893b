//! Faults, reclaim or compaction held a rank.

use super::{Case, Cause, Description};
use crate::words::{bytes, seconds};
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "memory-pressure",
    claims: |_, spell| kind(spell).is_some(),
    detail: |spell| kind(spell).map(Into::into),
    describe,
    cleared: |case| case.cleared("memory"),
    ..Cause::BASE
};

fn kind(spell: &OffCpu) -> Option<&'static str> {
    let channel = spell.wait_channel.as_deref().unwrap_or_default();
    if ["reclaim", "over_high", "shrink_"].iter().any(|word| channel.contains(word)) {
        Some("reclaim")
    } else if channel.contains("compact") || channel.contains("migration_entry") {
        Some("compaction")
    } else {
        (spell.operation.as_deref() == Some(OffCpu::FAULT)).then_some("major faults")
    }
}

fn describe(case: &Case) -> Description {
    let (kind, process) = (case.subject.clone().unwrap_or_default(), case.process());
    let peak = process.peak_memory_bytes.map(|peak| format!(" Its peak memory was {}.", bytes(peak as f64)));
    let (advice, admin_advice) = match &*kind {
        "compaction" => (
            "Allocate once and keep the memory.",
            "Set /sys/kernel/mm/transparent_hugepage/defrag to `defer`.",
        ),
        "reclaim" => (
            "Ask for more memory, or run fewer ranks on a host.",
            "Check the job's memory limit, and that vm.zone_reclaim_mode is 0.",
        ),
        _ => (
            "Its pages came from a file or from swap. Read mapped files in once, ask for more memory, or run fewer ranks on a host.",
            "Check whether the host swaps.",
        ),
    };
    Description {
        summary: format!(
            "{} waited {} for {kind}.{}",
            case.who(),
            seconds(case.own_ns()),
            peak.unwrap_or_default()
        ),
        advice: advice.into(),
        admin_advice: Some(admin_advice.into()),
        evidence_sql: case
            .spells_sql("state, wait_channel, operation", "state = 'D' AND system_call IS NULL"),
        culprit: Some(kind),
    }
}
