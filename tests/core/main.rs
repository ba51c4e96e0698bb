//! Everything that needs no Slurm, in one program, since each would link for seconds.

mod cassini;
mod command;
mod config;
mod controller;
mod corpus;
mod fabric;
mod hostlist;
mod launcher;
mod placement;
mod planner;
mod story;
mod topology;
