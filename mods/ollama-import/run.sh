#!/bin/bash
# Imports a GGUF file into Ollama's store, so that nothing has to be pulled.
#
#   MOD_OLLAMA_FILE  the file, or a pattern that matches it alone
#   MOD_OLLAMA_NAME  the name to give it: the recipe's `model`
set -euo pipefail

name=${MOD_OLLAMA_NAME:?name the model}
mapfile -t files < <(compgen -G "${MOD_OLLAMA_FILE:?name the GGUF file}")
((${#files[@]} == 1)) || { echo "${#files[@]} files match $MOD_OLLAMA_FILE, and one is needed" >&2 && exit 1; }
echo "FROM \"$(realpath "${files[0]}")\"" >Modelfile

# Importing needs a server. It takes any free port, since the one being replaced may still hold the recipe's.
: >server.log
OLLAMA_HOST=127.0.0.1:0 OLLAMA_NOPRUNE=1 ollama serve &>server.log &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server" || true' EXIT
until [[ $(<server.log) =~ Listening\ on\ (127\.0\.0\.1:[0-9]+) ]]; do
  kill -0 "$server" 2>/dev/null || { cat server.log >&2 && exit 1; }
  sleep 0.1
done
OLLAMA_HOST=${BASH_REMATCH[1]} ollama create "$name" &>create.log || { tail -n 5 create.log >&2 && exit 1; }
echo "Imported ${files[0]} as $name"
