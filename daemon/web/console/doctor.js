// What `sparkd doctor` finds, with the remedies.
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, button, card, commandBox, heading, loaded, prose, sentence, shortened, toneOf } from "./parts.js";

const entry = (it) => h("li",
  h("h3", badge(it.level), " ", it.subject, " ", h("span.faint", it.id)), h("p", sentence(it.message)),
  it.evidence && h("p.faint", sentence(it.evidence)), it.remedy && h("p", h("b", "Remedy: "), prose(it.remedy)));

export function doctorView(scope) {
  const state = {};
  return () => {
    const report = scope.report("doctor", ["doctor"]);
    return [
      heading("Doctor", "Checks the nodes, the fabric and the deployments",
        button("plain", [report.loading && h("span.spinner"), "Check again"], report.reload)),
      loaded(report, ({ checks, findings }) => {
        const worstFirst = ["bad", "warn", "idle"].flatMap((tone) => findings.filter((it) => toneOf(it.level) === tone));
        const passed = checks.filter((it) => it.level === "ok");
        return [
          card(findings.length === 0 ? "Nothing was found" : count(findings.length, "finding"), null,
            findings.length > 0 && shortened(state, "findings", worstFirst, 30, (rows) => h("ol.entries", rows.map(entry))), commandBox(report.command)),
          card(`${count(passed.length, "check")} passed`, null, shortened(state, "passed", passed, 0, (rows) => h("ol.entries", rows.map(entry)))),
        ];
      }, "Examining the nodes"),
    ];
  };
}
