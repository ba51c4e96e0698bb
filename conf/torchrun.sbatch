#!/bin/bash
# sbatch torchrun.sbatch train.py [ARGUMENTS]
#SBATCH --nodes=4 --ntasks-per-node=1 --exclusive
#SBATCH --comment=model:auto

head=$(scontrol show hostnames | head -n 1)
srun stagger run torchrun --nnodes="$SLURM_NNODES" --nproc_per_node="${PER_NODE:-gpu}" \
    --rdzv_backend=c10d --rdzv_endpoint="$head:29400" "$@"
