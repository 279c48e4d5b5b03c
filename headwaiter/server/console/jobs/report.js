/** A job's report needs a key, so no link can open it. This page fetches it into a frame that runs no script. */

import { ask } from "../session.js";
import { h } from "../ui/dom.js";
import { load } from "../ui/states.js";

const job = encodeURIComponent(new URLSearchParams(location.search).get("job"));

load(document.body, async () => {
  const srcdoc = await (await ask(`v1/jobs/${job}/report`)).text();
  return h("iframe.report", { title: "Report", sandbox: true, srcdoc });
});
