#!/bin/sh
# Creates the environment in the given folder: with R if there is a conda tool, and without it otherwise.
set -eu
prefix="$PWD/$1"

if [ -f "$prefix/pyvenv.cfg" ]; then
    echo "Using the venv in $1. Remove it to have one made with R."
    exit
fi

export CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
action=create
[ ! -d "$prefix/conda-meta" ] || action=update
for tool in micromamba mamba conda; do
    if command -v "$tool" > /dev/null; then
        echo "Installing Python and R from conda-forge with $tool."
        exec "$tool" env "$action" --quiet --prefix "$prefix" --file environment.yml
    fi
done

echo "No micromamba, mamba or conda: using a venv, without R. The built-in engine does everything."
python3 -m venv "$prefix"
