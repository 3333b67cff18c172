//! The controllers between a template and its Works.
