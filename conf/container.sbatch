#!/bin/bash
# IMAGE=... STATIC=/path/to/stagger-static sbatch container.sbatch train.py [ARGUMENTS], with pyxis.
#SBATCH --nodes=4 --ntasks-per-node=1 --exclusive
#SBATCH --comment=model:auto

# The container has no Slurm commands, so the outer `stagger run` talks to Slurm for the inner one.
head=$(scontrol show hostnames | head -n 1)
stagger run --share "$PWD" \
    srun --container-image="$IMAGE" --container-workdir="$PWD" \
    --container-mounts="$PWD:$PWD,$STATIC:/usr/local/bin/stagger" \
    stagger run torchrun --nnodes="$SLURM_NNODES" --nproc_per_node=gpu \
    --rdzv_backend=c10d --rdzv_endpoint="$head:29400" "$@"
