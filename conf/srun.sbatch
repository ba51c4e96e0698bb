#!/bin/bash
# sbatch srun.sbatch train.py [ARGUMENTS], for a script that takes its rank from SLURM_PROCID.
#SBATCH --nodes=4 --ntasks-per-node=8 --exclusive
#SBATCH --comment=model:auto

MASTER_ADDR=$(scontrol show hostnames | head -n 1)
export MASTER_ADDR MASTER_PORT=29500
srun stagger run python "$@"
