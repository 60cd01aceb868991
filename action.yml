name: dryfit
description: Find tensor-shape faults in a training script or a data set, and show them on the pull request.
inputs:
  command:
    description: check or scan.
    default: check
  args:
    description: What follows the command, such as `--time-limit 600 train.py`. Quotes work, and nothing is expanded.
    required: true
  python:
    description: The Python of the training environment. dryfit is installed into it with pip.
    default: python
  extras:
    description: The extras to install, such as `formats` or `parquet,s3`.
    default: ""
  working-directory:
    description: The folder in which to run the command.
    default: "."
  upload:
    description: Whether to upload the findings to code scanning. It needs the permission `security-events`.
    default: "true"
  category:
    description: Tells this upload from the others of the same commit.
    default: dryfit
outputs:
  sarif:
    description: The path of the SARIF report. Empty if the command was used wrongly.
    value: ${{ steps.dryfit.outputs.sarif }}
  html:
    description: The path of the HTML report. Empty if the command was used wrongly.
    value: ${{ steps.dryfit.outputs.html }}
runs:
  using: composite
  steps:
    - name: Install dryfit
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        EXTRAS: ${{ inputs.extras }}
      working-directory: ${{ inputs.working-directory }}
      run: '"$PYTHON" -m pip install --quiet "${GITHUB_ACTION_PATH}${EXTRAS:+[$EXTRAS]}"'
    - name: Run dryfit
      id: dryfit
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        COMMAND: ${{ inputs.command }}
        ARGS: ${{ inputs.args }}
      working-directory: ${{ inputs.working-directory }}
      run: |
        # xargs splits at spaces and honours quotes, and unlike eval it runs nothing.
        lines=$(xargs printf '%s\n' <<< "$ARGS")
        words=()
        while IFS= read -r word; do words+=("$word"); done <<< "$lines"
        report="$RUNNER_TEMP/dryfit-$$"
        status=0
        "$PYTHON" -m dryfit "$COMMAND" --report "$report.sarif" --report "$report.html" "${words[@]}" || status=$?
        if [ -f "$report.sarif" ]; then
          printf 'sarif=%s\nhtml=%s\n' "$report.sarif" "$report.html" >> "$GITHUB_OUTPUT"
        fi
        exit "$status"
    - name: Upload the findings
      if: ${{ !cancelled() && inputs.upload == 'true' && steps.dryfit.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.dryfit.outputs.sarif }}
        category: ${{ inputs.category }}
