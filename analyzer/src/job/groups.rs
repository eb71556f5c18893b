//! The members of each communicator.

use super::{Job, ProcessId};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;
use tracecap_schemas::Archive;
use tracecap_schemas::tables::{Communicator, Neighbours};

pub type GroupId = u32;

pub struct Group {
    pub communicator: i64,
    ranks: Arc<[i32]>,
    remote_ranks: Arc<[i32]>,
}

impl Group {
    pub fn is_inter(&self) -> bool {
        !self.remote_ranks.is_empty()
    }

    /// The world ranks of both sides.
    pub fn members(&self) -> impl Iterator<Item = i32> {
        self.ranks.iter().chain(&*self.remote_ranks).copied()
    }

    pub fn size(&self) -> usize {
        self.ranks.len() + self.remote_ranks.len()
    }

    /// The world rank of the peer that the member `own` knows as `rank`.
    #[inline]
    pub fn world_rank(&self, own: i32, rank: i32) -> Option<i32> {
        let is_first_side = self.is_inter() && self.ranks.contains(&own);
        if is_first_side { &self.remote_ranks } else { &self.ranks }.get(usize::try_from(rank).ok()?).copied()
    }
}

#[derive(Default)]
pub struct Groups {
    all: Vec<Group>,
    ids: HashMap<i64, GroupId>,
    sources: HashMap<(ProcessId, GroupId), Vec<i32>>,
}

impl Groups {
    pub fn load(archive: &Archive, job: &Job) -> Self {
        let mut groups = Self::default();
        // Every host lists the communicators that it has a member of, and duplicates have equal members.
        let mut lists = HashSet::<Arc<[i32]>>::default();
        let mut share = |ranks: Vec<i32>| {
            let list = lists.get(&ranks[..]).cloned().unwrap_or_else(|| ranks.into());
            lists.insert(list.clone());
            list
        };
        for row in archive.each::<Communicator>() {
            groups.ids.entry(row.communicator).or_insert_with(|| {
                let (ranks, remote_ranks) = (share(row.ranks), share(row.remote_ranks));
                groups.all.push(Group { communicator: row.communicator, ranks, remote_ranks });
                groups.all.len() as GroupId - 1
            });
        }
        for row in archive.rows::<Neighbours>() {
            if let Some(key) = job.id(row.process).zip(groups.id(row.communicator)) {
                groups.sources.insert(key, row.sources);
            }
        }
        groups
    }

    #[inline]
    pub fn id(&self, communicator: i64) -> Option<GroupId> {
        self.ids.get(&communicator).copied()
    }

    /// The world ranks that send to a process in a neighbourhood collective.
    pub fn sources(&self, process: ProcessId, group: GroupId) -> &[i32] {
        self.sources.get(&(process, group)).map_or(&[], Vec::as_slice)
    }
}

impl std::ops::Index<GroupId> for Groups {
    type Output = Group;

    fn index(&self, id: GroupId) -> &Group {
        &self.all[id as usize]
    }
}
