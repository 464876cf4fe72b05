#!/bin/bash
# Gives a base model a plain question-and-answer chat template, as chat.jinja in the engine's working folder.
set -euo pipefail

cp "$(dirname "$0")/chat.jinja" "${WORKSPACE_DIR:?}/chat.jinja"
echo "Installed $WORKSPACE_DIR/chat.jinja"
