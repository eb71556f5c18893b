//! Who waits for whom.
//!
//! A rank is taken to be able to go on if any one of those that it waits for can. That errs only towards silence: what
//! is left over cannot go on whatever the others do.

use super::standing::{Standing, Wait};
use crate::job::{GroupId, Job, ProcessId};
use crate::replay::{Channel, Intent, Occasion, Replayed, Ticket};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use tracecap_schemas::calls::ANY;

/// A process, or after those a set of them. Sets keep a wait of all for all from taking a square of edges.
type Node = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Set {
    Members(GroupId),
    Missing(Occasion),
    Present(Occasion),
}

#[derive(Default)]
pub struct Graph {
    processes: usize,
    edges: Vec<Vec<Node>>,
    /// The nodes that wait for a rank that is not traced.
    waits_for_unseen: HashSet<Node>,
    /// For the processes whose partners have all come, those partners.
    transfers: HashMap<ProcessId, Vec<Node>>,
    sets: HashMap<Set, Node>,
}

struct Builder<'a> {
    job: &'a Job,
    replayed: &'a Replayed,
    open: &'a [Vec<(Ticket, bool)>],
    distrusted: HashSet<ProcessId>,
    /// The sends and the receives that lack their other end, by the receiving process.
    sends: HashMap<ProcessId, Vec<Channel>>,
    graph: Graph,
}

impl Builder<'_> {
    fn has_entered(&self, member: ProcessId, occasion: Occasion) -> bool {
        let is_in = |same: &dyn Fn(Occasion) -> bool| {
            self.open[member as usize]
                .iter()
                .any(|(ticket, _)| matches!(ticket.intent, Intent::Join { occasion, .. } if same(occasion)))
        };
        match occasion.start {
            _ if !self.distrusted.is_empty() => {
                is_in(&|own| own.group == occasion.group && own.start != u32::MAX)
            }
            0 => self.replayed.remains.joined[member as usize]
                .get(&occasion.group)
                .is_some_and(|&count| count > occasion.sequence),
            _ => is_in(&|own| own == occasion),
        }
    }

    fn set(&mut self, set: Set, beside: ProcessId) -> Node {
        if let Some(&node) = self.graph.sets.get(&set) {
            return node;
        }
        let (Set::Members(group)
        | Set::Missing(Occasion { group, .. })
        | Set::Present(Occasion { group, .. })) = set;
        let members = self.replayed.remains.groups[group]
            .members()
            .map(|rank| self.job.peer(beside, rank))
            .collect_vec();
        let is_in_set = |&member: &ProcessId| match set {
            Set::Members(_) => true,
            Set::Missing(occasion) => !self.has_entered(member, occasion),
            Set::Present(occasion) => self.has_entered(member, occasion),
        };
        let (node, edges) =
            (self.graph.edges.len() as Node, members.iter().flatten().copied().filter(is_in_set).collect());
        self.graph.edges.push(edges);
        self.graph.waits_for_unseen.extend(members.contains(&None).then_some(node));
        self.graph.sets.insert(set, node);
        node
    }

    /// Whom a ticket needs, and whether that one has come. None for a rank that is not traced.
    fn partner(&mut self, ticket: &Ticket, is_matched: bool) -> Option<(Node, bool)> {
        let peer = |rank| self.job.peer(ticket.process, rank);
        Some(match ticket.intent {
            Intent::Send { channel, .. } => {
                let peer = peer(channel.destination)?;
                let takes = |(other, _): &(Ticket, bool)| {
                    other.link.is_none()
                        && matches!(other.intent, Intent::Receive(posted) if posted.takes(&channel))
                };
                (peer, is_matched || self.open[peer as usize].iter().any(takes))
            }
            Intent::Receive(channel) => {
                // The replay leaves wildcards, and calls after missing ones, unmatched.
                let sent = self
                    .sends
                    .get(&ticket.process)
                    .filter(|_| ticket.link.is_none())
                    .and_then(|sends| sends.iter().find(|sent| channel.takes(sent)));
                match sent.map_or(channel.source, |sent| sent.source) {
                    ANY => (self.set(Set::Members(channel.group), ticket.process), false),
                    source => (peer(source)?, is_matched || sent.is_some()),
                }
            }
            Intent::Join { occasion, .. } => {
                let missing = self.set(Set::Missing(occasion), ticket.process);
                match self.graph.edges[missing as usize].is_empty()
                    && !self.graph.waits_for_unseen.contains(&missing)
                {
                    true => (self.set(Set::Present(occasion), ticket.process), true),
                    false => (missing, false),
                }
            }
        })
    }

    fn add(&mut self, process: ProcessId, wait: &Wait) {
        let partners =
            wait.awaited.iter().map(|(ticket, is_matched)| self.partner(ticket, *is_matched)).collect_vec();
        self.graph.waits_for_unseen.extend(
            (partners.is_empty() || partners.contains(&None) || wait.has_free_thread).then_some(process),
        );
        let nodes = |have_come| {
            partners
                .iter()
                .flatten()
                .filter(|partner| partner.1 == have_come)
                .map(|partner| partner.0)
                .unique()
                .collect_vec()
        };
        self.graph.edges[process as usize] = nodes(false);
        if self.graph.edges[process as usize].is_empty() && !self.graph.waits_for_unseen.contains(&process) {
            self.graph.transfers.insert(process, nodes(true));
        }
    }
}

impl Graph {
    pub fn new(job: &Job, replayed: &Replayed, standings: &[Standing], open: &[Vec<(Ticket, bool)>]) -> Self {
        let distrusted: HashSet<_> = replayed.distrusted.iter().copied().collect();
        let unreceived = replayed
            .remains
            .unreceived
            .iter()
            .filter(|_| distrusted.is_empty())
            .map(|send| (send.sender, send.channel));
        let unlinked =
            open.iter().flatten().filter(|(ticket, _)| ticket.link.is_none()).filter_map(|(ticket, _)| {
                match ticket.intent {
                    Intent::Send { channel, .. } => Some((ticket.process, channel)),
                    _ => None,
                }
            });
        let sends = unreceived
            .chain(unlinked)
            .filter_map(|(sender, channel)| Some((job.peer(sender, channel.destination)?, channel)));
        let graph =
            Self { processes: standings.len(), edges: vec![Vec::new(); standings.len()], ..Self::default() };
        let mut builder = Builder {
            job,
            replayed,
            open,
            sends: sends.into_group_map().into_iter().collect(),
            distrusted,
            graph,
        };
        for (standing, process) in standings.iter().zip(0..) {
            standing.wait().iter().for_each(|wait| builder.add(process, wait));
        }
        // A transfer needs its partner inside MPI, too.
        let mut graph = builder.graph;
        let is_away = |process: &Node| {
            matches!(standings[*process as usize], Standing::Outside { .. } | Standing::Unknown)
        };
        let away = graph
            .transfers
            .values()
            .flatten()
            .unique()
            .map(|&node| (node, graph.expand(&[node]).filter(is_away).take(8).collect_vec()));
        let away: HashMap<_, _> = away.collect();
        graph.transfers.retain(|&process, partners| {
            graph.edges[process as usize] = partners.iter().flat_map(|node| &away[node]).copied().collect();
            graph.edges[process as usize].is_empty()
        });
        graph
    }

    fn expand<'a>(&'a self, nodes: &'a [Node]) -> impl Iterator<Item = ProcessId> {
        let members = |node: &'a Node| {
            if (*node as usize) < self.processes {
                std::slice::from_ref(node)
            } else {
                &self.edges[*node as usize][..]
            }
        };
        nodes.iter().flat_map(members).copied()
    }

    pub fn awaited(&self, process: ProcessId) -> impl Iterator<Item = ProcessId> {
        let edges = &self.edges[process as usize];
        self.expand(edges).filter(move |&other| other != process || edges.contains(&process))
    }

    /// In order.
    pub fn awaited_by_any(&self, processes: &[ProcessId]) -> Vec<ProcessId> {
        if let [only] = processes {
            return self.awaited(*only).sorted().dedup().collect();
        }
        let nodes = processes
            .iter()
            .flat_map(|&process| &self.edges[process as usize])
            .copied()
            .unique()
            .collect_vec();
        self.expand(&nodes).sorted().dedup().collect()
    }

    pub fn is_transferring(&self, process: ProcessId) -> bool {
        self.transfers.contains_key(&process)
    }

    /// Those at either end of some processes' transfers, in order.
    pub fn parties(&self, processes: &[ProcessId]) -> Vec<ProcessId> {
        let nodes = processes
            .iter()
            .filter_map(|process| self.transfers.get(process))
            .flatten()
            .chain(processes)
            .copied()
            .unique()
            .collect_vec();
        self.expand(&nodes).sorted().dedup().collect()
    }

    /// For each process, whether it is one of `targets` or waits for one through any chain.
    pub fn reaching(&self, targets: impl IntoIterator<Item = ProcessId>) -> Vec<bool> {
        let mut waiters = vec![Vec::new(); self.edges.len()];
        self.edges
            .iter()
            .zip(0..)
            .for_each(|(edges, node)| edges.iter().for_each(|&to| waiters[to as usize].push(node)));
        let (mut reaches, mut open) = (vec![false; self.edges.len()], targets.into_iter().collect_vec());
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut reaches[node as usize], true) {
                open.append(&mut waiters[node as usize]);
            }
        }
        reaches.truncate(self.processes);
        reaches
    }

    /// The same for those that might go on: `is_free` ones, and those that wait for what is not seen.
    pub fn able(&self, is_free: impl Fn(ProcessId) -> bool) -> Vec<bool> {
        let free =
            (0..self.processes as Node).filter(|&process| is_free(process) || self.is_transferring(process));
        self.reaching(free.chain(self.waits_for_unseen.iter().copied()))
    }
}
