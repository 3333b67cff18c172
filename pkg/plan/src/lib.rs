//! Previews placement and rendering with no server.
