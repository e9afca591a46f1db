# Has a Bisectrix service answer an issue, such as one with GPUs. It needs the variable BISECTRIX_URL
# and the secret BISECTRIX_TOKEN. The comment is not updated later.
on:
  issues:
    types: [labeled]
permissions:
  issues: write
jobs:
  bisect:
    if: github.event.label.name == 'bisect'
    runs-on: ubuntu-latest
    steps:
      - shell: bash
        env:
          API: ${{ vars.BISECTRIX_URL }}/api/v1
          TOKEN: ${{ secrets.BISECTRIX_TOKEN }}
          GH_TOKEN: ${{ github.token }}
          ISSUE: ${{ github.event.issue.html_url }}
        run: |
          # Into a file, which curl empties before a retry. A pipe would get a proxy's error page too.
          api() { curl -sS --fail-with-body --retry 8 --retry-connrefused --oauth2-bearer "$TOKEN" -o "$1" "$API/$2" "${@:3}" || { cat "$1"; exit 1; }; }
          jq '{public: (.repository.private == false)} + (.issue | {body: (.body // ""), title, source_url: .html_url})' "$GITHUB_EVENT_PATH" > report.json
          api job.json triage -H "Idempotency-Key: run-$GITHUB_RUN_ID" --json @report.json
          id=$(jq -er .id job.json)
          until jq -e .finished_at job.json > /dev/null; do api job.json "jobs/$id?wait=30"; done
          api comment.md "jobs/$id/report.md"
          gh issue comment "$ISSUE" --body-file comment.md
