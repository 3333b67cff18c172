//! `math.random`. Lua's own version uses C's generator, whose seed the whole process shares, so one script could affect
//! another.

use std::sync::Arc;

use parking_lot::Mutex;

use super::truncate;
use crate::error::raise;

#[derive(Clone, Default)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn reset(&self) {
        *self.0.lock() = fastrand::Rng::new();
    }

    pub fn seed(&self, seed: f64) {
        self.0.lock().seed(seed.to_bits());
    }

    pub fn draw(&self, bounds: (Option<f64>, Option<f64>)) -> mlua::Result<mlua::Value> {
        let range = match bounds {
            (None, _) => return Ok(mlua::Value::Number(self.0.lock().f64())),
            (Some(high), None) => 1..=truncate(high),
            (Some(low), Some(high)) => truncate(low)..=truncate(high),
        };
        if range.is_empty() {
            return raise("bad argument to 'random' (interval is empty)");
        }
        Ok(mlua::Value::Integer(self.0.lock().i64(range)))
    }
}
