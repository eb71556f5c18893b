//! Cost jumps at a message size or rank count, as where a library changes its protocol or algorithm.

use super::{Check, Problem};
use crate::blame::Price;
use crate::causes::Description;
use crate::job::Job;
use crate::replay::Replayed;
use crate::words::{count, quoted, seconds};
use itertools::Itertools;
use std::collections::BTreeMap;
use tracecap_schemas::Text;

pub const CHECK: Check =
    Check { name: "size-cliff", examine: |job, replayed| cliffs(job, &price_list(replayed), &[]) };

/// The dearer side costs so many times what the cheaper would, had it grown in proportion.
const LEAST_JUMP: f64 = 3.0;
/// Sizes or rank counts that are further apart say nothing about a jump between them.
const MOST_APART: f64 = 4.0;
const LEAST_CALLS: u64 = 16;
/// Below this, a call's cost is that of the caches that it finds cold.
const LEAST_NS: f64 = 4_000.0;

/// What a function costs at one size and rank count, over all its call sites.
pub struct Offer {
    function: Text,
    ranks: u32,
    size_class: u32,
    price: Price,
}

/// By function, rank count and size.
pub fn price_list(replayed: &Replayed) -> Vec<Offer> {
    let mut merged = BTreeMap::<_, Price>::new();
    for (article, price) in &replayed.verdict.prices.0 {
        let key = (replayed.sites[article.site].name.clone(), article.ranks, article.size_class);
        let sum = merged.remove(&key).map_or_else(|| price.clone(), |sum| sum.merged(price));
        merged.insert(key, sum);
    }
    let known = merged.into_iter().filter(|(_, price)| price.calls >= LEAST_CALLS);
    known.map(|((function, ranks, size_class), price)| Offer { function, ranks, size_class, price }).collect()
}

impl Offer {
    /// How many times the data of `smaller` it moves for each rank.
    fn scale(&self, smaller: &Self) -> f64 {
        let bytes = *self.price.bytes.end() as f64 / *smaller.price.bytes.start() as f64;
        bytes.max(1.0) * f64::from(self.ranks) / f64::from(smaller.ranks)
    }

    /// What each of its calls costs beyond what `smaller` lets expect.
    fn excess_ns(&self, smaller: &Self) -> f64 {
        (self.price.usual_ns() - smaller.price.usual_ns() * self.scale(smaller)).max(0.0)
    }

    fn jumps_from(&self, smaller: &Self) -> bool {
        let (ns, scale) = (self.price.usual_ns(), self.scale(smaller));
        scale <= MOST_APART && ns >= LEAST_NS && ns >= LEAST_JUMP * scale * smaller.price.usual_ns()
    }
}

/// The cliffs in a job's prices. `others` are those of another run, which may have had fewer ranks.
pub fn cliffs(job: &Job, offers: &[Offer], others: &[Offer]) -> Vec<Problem> {
    let of_function = |own: &[Offer]| {
        let known = || own.iter().chain(others).filter(|offer| offer.function == own[0].function);
        let edges = own.iter().filter_map(|high| {
            let by_size = known().filter(|low| low.ranks == high.ranks && low.size_class < high.size_class);
            let by_ranks = known().filter(|low| low.size_class == high.size_class && low.ranks < high.ranks);
            let nearest = [by_size.max_by_key(|low| low.size_class), by_ranks.max_by_key(|low| low.ranks)];
            Some((nearest.into_iter().flatten().find(|low| high.jumps_from(low))?, high))
        });
        let problems = edges.map(|(low, high)| problem(job, low, high, own));
        problems.max_by(|a, b| a.lost_ns.unwrap_or(0.0).total_cmp(&b.lost_ns.unwrap_or(0.0)))
    };
    offers.chunk_by(|a, b| a.function == b.function).filter_map(of_function).collect()
}

fn problem(job: &Job, low: &Offer, high: &Offer, all: &[Offer]) -> Problem {
    let beyond = all.iter().filter(|offer| offer.ranks == high.ranks && offer.size_class >= high.size_class);
    let each_ns = |offer: &Offer| {
        offer.excess_ns(low) * offer.price.calls as f64 / offer.price.processes().count() as f64
    };
    let dear = beyond.filter(|offer| offer.excess_ns(low) > 0.0).collect_vec();
    let spans = dear
        .iter()
        .flat_map(|offer| offer.price.processes().map(|process| (process, offer.price.span.clone())));
    let spans = spans.collect_vec();
    let (below, above, function) = (*low.price.bytes.end(), *high.price.bytes.start(), &high.function);
    let is_by_size = low.ranks == high.ranks;
    let (before, after) = match is_by_size {
        true => (format!("at {}", count(below, "byte")), format!("at {}", count(above, "byte"))),
        false => (format!("on {}", count(low.ranks, "rank")), format!("on {}", count(high.ranks, "rank"))),
    };
    let size = if is_by_size { String::new() } else { format!(" of {}", count(above, "byte")) };
    let is_collective = high.ranks > 2
        || !["send", "recv", "wait", "test"].iter().any(|word| function.to_lowercase().contains(word));
    let setting = setting(job, spans[0].0, is_collective.then_some(function), *high.price.bytes.end());
    let description = Description {
        culprit: Some(format!("{function}{size} {after}").into()),
        summary: format!(
            "{function}{size} took {} {before} and {} {after}, once all partners had come. {} lay beyond that jump.",
            seconds(low.price.usual_ns()),
            seconds(high.price.usual_ns()),
            count(dear.iter().map(|offer| offer.price.calls).sum::<u64>(), "call")
        ),
        advice: format!("The library changes its method there. Stay below it, or {setting}."),
        admin_advice: None,
        evidence_sql: format!(
            "SELECT communicator, bytes, count(*) AS calls, median(duration_ns) AS median_ns FROM mpi_calls \
             WHERE function = {} GROUP BY 1, 2 ORDER BY 1, 2",
            quoted(function)
        ),
    };
    Problem {
        lost_ns: Some(dear.iter().map(|offer| each_ns(offer)).sum()),
        explains_slow_calls: true,
        is_failure: false,
        ..Problem::new(spans, description)
    }
}

/// What chooses a collective's algorithm, or keeps messages of so many bytes eager.
fn setting(job: &Job, process: u32, collective: Option<&Text>, bytes: i64) -> String {
    let row = &job[process];
    let library = row.mpi_library.as_deref().unwrap_or_default();
    let limit = (bytes as u64 + 1024).next_power_of_two();
    let name = collective.map(|name| name.trim_start_matches("MPI_").trim_end_matches("_c").to_uppercase());
    let is_on_ucx = row.libraries.keys().any(|path| {
        path.contains("mca_pml_ucx") || path.contains("libucp") && !library.starts_with("Open MPI")
    });
    match name {
        Some(name) if library.starts_with("Open MPI") => format!(
            "choose another algorithm with OMPI_MCA_coll_tuned_use_dynamic_rules=1 and OMPI_MCA_coll_tuned_{}_algorithm",
            name.to_lowercase()
        ),
        Some(name) if library.starts_with("Intel") => {
            format!("choose another algorithm with I_MPI_ADJUST_{name}")
        }
        Some(name) => format!("choose another algorithm with MPIR_CVAR_{name}_INTRA_ALGORITHM"),
        None if is_on_ucx => format!("raise the eager limit with UCX_RNDV_THRESH={limit}"),
        None if library.starts_with("Open MPI") => {
            let within_host = if library.starts_with("Open MPI 4") { "vader" } else { "sm" };
            let btl = if job.clock_hosts.len() > 1 { "tcp" } else { within_host };
            format!("raise the eager limit with OMPI_MCA_btl_{btl}_eager_limit={limit}")
        }
        None => format!("raise your library's eager limit to {limit}"),
    }
}
