//! Turns a template and its binding into a Work per cluster.
