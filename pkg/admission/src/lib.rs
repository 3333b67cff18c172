//! Defaults and validation of API objects.
