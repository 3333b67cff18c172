//! Running sums of the nodes and pods of a member.
