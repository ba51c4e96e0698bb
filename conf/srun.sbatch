#!/bin/bash
# sbatch srun.sbatch train.py [ARGUMENTS], for a script that takes its rank from SLURM_PROCID.
#SBATCH --nodes=4 --ntasks-per-node=8 --exclusive
#SBATCH --comment=model:auto

# From Slurm 26.05, task 0 need not be on the job's first node.
# shellcheck disable=SC2016
MASTER_ADDR=$(srun sh -c '[ "$SLURM_PROCID" != 0 ] || echo "$SLURMD_NODENAME"')
export MASTER_ADDR MASTER_PORT=29500
srun stagger run python "$@"
