//! One process's communicators: from its own handles to identities that all members agree on.

use super::output::Batch;
use foldhash::{HashMap, HashSet};
use std::sync::Arc;
use tracecap_schemas::identity;
use tracecap_schemas::tables::{Communicator, Neighbours};
use tracecap_wire::record::{self, Ranks, World};

/// The member lists that come before a definition, indexed by [`Ranks::list`].
#[derive(Default)]
pub struct Lists([Vec<i32>; 3]);

impl Lists {
    pub fn extend(&mut self, ranks: Ranks) {
        if let Some(list) = self.0.get_mut(usize::from(ranks.list)) {
            list.extend(
                (0..ranks.count as i32).map(|step| ranks.first.wrapping_add(step.wrapping_mul(ranks.stride))),
            );
        }
    }
}

/// What all the host's processes share.
#[derive(Default)]
pub struct Catalogue {
    recorded: HashSet<i64>,
    /// The member lists that are in use, so that a host holds each once.
    groups: HashSet<Arc<[i32]>>,
}

impl Catalogue {
    fn share(&mut self, ranks: Vec<i32>) -> Arc<[i32]> {
        if self.groups.len().is_power_of_two() {
            self.groups.retain(|group| Arc::strong_count(group) > 1);
        }
        let group = self.groups.get(&ranks[..]).cloned().unwrap_or_else(|| ranks.into());
        self.groups.insert(group.clone());
        group
    }
}

#[derive(Clone)]
struct Members {
    local: Arc<[i32]>,
    remote: Arc<[i32]>,
    sources: Arc<[i32]>,
}

struct Known {
    id: i64,
    members: Members,
    /// When it was made, in ticks.
    since: u64,
    /// How many children it has had with each list of members.
    children: HashMap<i64, u64>,
}

#[derive(Default)]
pub struct Communicators {
    process: i64,
    launch: i64,
    by_handle: HashMap<u64, Known>,
    /// The same count, for communicators whose members share no parent.
    joined: HashMap<i64, u64>,
    /// Changes whenever a handle's meaning does.
    pub generation: u64,
}

impl Communicators {
    pub fn new(process: i64) -> Self {
        Self { process, ..Default::default() }
    }

    pub fn define_world(
        &mut self,
        launch: &str,
        world: &World,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) {
        self.launch = identity(launch);
        for (handle, name, ranks) in [
            (world.world_handle, None, 0..world.size),
            (world.self_handle, Some(world.rank), world.rank..world.rank + 1),
        ] {
            let members =
                Members { local: catalogue.share(ranks.collect()), remote: [].into(), sources: [].into() };
            self.insert(handle, identity((launch, name)), members, 0, catalogue, batch);
        }
    }

    pub fn define(
        &mut self,
        new: &record::Communicator,
        lists: Lists,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) {
        self.by_handle.remove(&new.handle);
        self.generation += 1;
        let (parent, inherited, children) = match self.by_handle.get_mut(&new.parent) {
            Some(parent) => (parent.id, Some(parent.members.clone()), &mut parent.children),
            None if new.parent == 0 => (self.launch, None, &mut self.joined),
            None => return,
        };
        let [local, remote, sources] = lists.0;
        let members = match inherited {
            Some(members) if local.is_empty() => members,
            // A member outside this world has no world rank.
            _ if local.is_empty() || local.iter().chain(&remote).any(|&rank| rank < 0) => return,
            _ => Members {
                sources: sources.iter().filter_map(|&source| local.get(source as usize).copied()).collect(),
                local: catalogue.share(local),
                remote: catalogue.share(remote),
            },
        };
        // Members make communicators with the same parent and the same members in the same order.
        let group = identity(members.in_agreed_order());
        let earlier = children.entry(group).and_modify(|count| *count += 1).or_default();
        let id = identity((parent, group, *earlier));
        self.insert(new.handle, id, members, new.time, catalogue, batch);
    }

    fn insert(
        &mut self,
        handle: u64,
        id: i64,
        members: Members,
        since: u64,
        catalogue: &mut Catalogue,
        batch: &mut Batch,
    ) {
        if catalogue.recorded.insert(id) {
            let [ranks, remote_ranks] = members.in_agreed_order().map(<[i32]>::to_vec);
            batch.add(&[Communicator { communicator: id, ranks, remote_ranks }]);
        }
        if !members.sources.is_empty() {
            batch.add(&[Neighbours {
                process: self.process,
                communicator: id,
                sources: members.sources.to_vec(),
            }]);
        }
        self.by_handle.insert(handle, Known { id, members, since, children: HashMap::default() });
        self.generation += 1;
    }

    /// Forgets a handle that was freed by a call starting at `start`, unless another thread has it again.
    pub fn free(&mut self, handle: u64, start: u64) {
        if self.by_handle.get(&handle).is_some_and(|known| known.since < start) {
            self.by_handle.remove(&handle);
            self.generation += 1;
        }
    }

    /// After a lost definition, any handle but the predefined ones may mean something else.
    pub fn distrust(&mut self) {
        let before = self.by_handle.len();
        self.by_handle.retain(|_, known| known.since == 0);
        self.generation += u64::from(self.by_handle.len() != before);
    }

    pub fn id(&self, handle: u64) -> Option<i64> {
        self.by_handle.get(&handle).map(|known| known.id)
    }

    /// The world rank of a peer that a call names.
    pub fn world_rank(&self, handle: u64, peer: i32) -> Option<i32> {
        let members = &self.by_handle.get(&handle)?.members;
        let peers = if members.remote.is_empty() { &members.local } else { &members.remote };
        peers.get(usize::try_from(peer).ok()?).copied()
    }
}

impl Members {
    /// The two groups in an order that both sides of an intercommunicator arrive at.
    fn in_agreed_order(&self) -> [&[i32]; 2] {
        if self.remote.is_empty() || self.local < self.remote {
            [&self.local, &self.remote]
        } else {
            [&self.remote, &self.local]
        }
    }
}
