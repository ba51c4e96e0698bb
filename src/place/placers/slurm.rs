//! Slurm's own choice or, where there is no Slurm to ask, best fit.

use crate::place::{Needs, Placer, Stock};

#[derive(Debug)]
pub(crate) struct Slurm;

impl Placer for Slurm {
    fn needs(&self) -> Needs {
        Needs { stock: Stock::Stands, ..Needs::default() }
    }
}
