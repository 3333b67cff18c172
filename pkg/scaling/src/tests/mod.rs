mod load;
mod timed;
