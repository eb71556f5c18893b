//! Who is in each communicator.

table! {
    /// The communicators, windows and files, once for each host that has a member.
    "communicators": Communicator {
        /// The identity that all members derive from its parent, its members and the order of creation.
        communicator: i64,
        /// The world rank of each member, in the communicator's order.
        ranks: Vec<i32>,
        /// The other group of an intercommunicator; else empty.
        remote_ranks: Vec<i32>,
    }
}

table! {
    /// Whom each rank receives from in the neighbourhood collectives of a communicator with a topology.
    "neighbours": Neighbours {
        /// The receiving process.
        process: i64,
        /// The communicator.
        communicator: i64,
        /// The world ranks that send to it.
        sources: Vec<i32>,
    }
}
