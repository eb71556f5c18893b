//! Matching calls were made, and never finish.

use super::{Stop, last_calls_sql};
use crate::causes::{Description, who, whom};
use crate::job::ProcessId;
use crate::report::Traffic;
use crate::status::Scene;
use crate::words::{seconds, some_of};
use itertools::Itertools;
use tracecap_wire::{Action, Pattern};

pub const NAME: &str = "stuck-transfer";
/// No network needs this long, plus a microsecond for each byte, without a new connection to show for it.
const PATIENCE_NS: i64 = 2_000_000_000;

pub fn examine(scene: &Scene) -> Option<Stop> {
    let (job, network) = (scene.job, &scene.job.transport.network);
    let stalled_since = |process: ProcessId| {
        let wait = scene[process].wait().filter(|_| scene.graph.is_transferring(process))?;
        // Files and spawned programs take what they take, and the ranks behind a slow root are not stuck.
        let is_bounded = |site| {
            !matches!(scene.sites[site].action(), Some(Action::Collective(Pattern::Loose, _)))
                && !scene.sites[site].name.starts_with("MPI_File")
        };
        wait.awaited.iter().all(|(ticket, _)| is_bounded(ticket.site)).then_some(process)
    };
    let stalled = job.process_ids().filter_map(stalled_since).collect_vec();
    let parties = scene.graph.parties(&stalled);
    let is_party = |process: i64| job.id(process).filter(|id| parties.binary_search(id).is_ok());
    let connected =
        network.ends.iter().filter_map(|end| Some(job.time(is_party(end.process)?, end.established_ns?)));
    let since = parties.iter().filter_map(|&process| scene[process].since()).chain(connected).max()?;
    let sizes = stalled
        .iter()
        .filter_map(|&process| scene[process].wait())
        .map(|wait| wait.awaited.iter().filter_map(|(ticket, _)| ticket.bytes).fold(0, i64::saturating_add));
    if scene.moment - since < PATIENCE_NS.saturating_add(sizes.max()?.saturating_mul(1000)) {
        return None;
    }
    let transport = Some(Traffic::new(job).carriers.iter().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("an unseen transport".into());
    let unmade = network.failures(job).find(|(end, _)| is_party(end.process).is_some()).map(|(end, _)| {
        let outcome = end.error.as_ref().map_or("never ended".into(), |error| format!("failed with {error}"));
        format!(" A connect to {} {outcome}.", end.remote_address.as_deref().unwrap_or("a peer"))
    });
    let hosts = job.host_names(parties.iter().copied());
    let description = Description {
        culprit: Some(format!("{} over {transport}", whom(job, &parties)).into()),
        summary: format!(
            "{} made matching calls, and {} later the data had not come over {transport}: {} is in {}.{}",
            who(job, &parties),
            seconds((scene.moment - since) as f64),
            whom(job, &stalled[..1]),
            scene.doing(stalled[0]),
            unmade.unwrap_or_default()
        ),
        advice: "The calls are right, and the fault lies below them. Try another transport or interface, as with UCX_TLS, UCX_NET_DEVICES or OMPI_MCA_btl_tcp_if_include.".into(),
        admin_advice: (hosts.len() > 1).then(|| format!("Check the links, the MTU and the firewall between {}.", some_of(&hosts))),
        evidence_sql: last_calls_sql(scene, &parties),
    };
    Some(Stop::new(NAME, parties, since, description).with_waiters(scene))
}
