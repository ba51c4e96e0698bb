//! Everything that needs no Slurm, in one program, since each would link for seconds.

mod cassini;
mod command;
mod config;
mod controller;
mod corpus;
mod fabric;
mod files;
mod follower;
mod gates;
mod history;
mod hostlist;
mod judge;
mod launcher;
mod methods;
mod monitoring;
mod placement;
mod planner;
mod profiles;
mod replay;
mod reports;
mod simulator;
mod story;
mod topology;
mod words;
