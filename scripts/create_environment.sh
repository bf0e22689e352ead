#!/bin/sh
# Creates the environment in the given folder: with R if there is a conda tool, and without it otherwise.
set -eu
prefix="$PWD/$1"

for tool in micromamba mamba conda; do
    if command -v "$tool" > /dev/null; then
        echo "Installing Python and R from conda-forge with $tool."
        if [ -d "$prefix/conda-meta" ]; then
            exec "$tool" env update --quiet --prefix "$prefix" --file environment.yml
        fi
        rm -rf "$prefix"
        exec "$tool" env create --yes --quiet --prefix "$prefix" --file environment.yml
    fi
done

echo "No micromamba, mamba or conda: using a venv, without R. The built-in engine does everything."
python3 -m venv "$prefix"
