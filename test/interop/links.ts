// Reads a JSON list of texts on stdin, and prints for each one the hosts that it leads
// to in a browser, a Markdown renderer or a chat client. It parses only, and fetches nothing.
import { readFileSync } from "node:fs";
import { domainToUnicode } from "node:url";
import MarkdownIt from "markdown-it";
import { parse, type DefaultTreeAdapterTypes } from "parse5";

const page = "https://example.com/page";
const renderers = [true, false].map((html) => new MarkdownIt({ html, linkify: true }));
for (const renderer of renderers) renderer.linkify.set({ fuzzyLink: true });

function hostOf(url: string): string[] {
  if (!URL.canParse(url, page) || url.startsWith("mailto:")) return [];
  const host = new URL(url, page).hostname.replace(/\.+$/, "");
  // Nobody can register a domain such as "example.com)" or "a=example.com".
  const domain = (domainToUnicode(host) || host).split(".").slice(-2);
  const unreachable = /[!"$&'()*+,;=`{}~]|%7C/.test(domain.join("")) || /(?![-[\]:])\p{P}|-$/u.test(domain.at(-1) ?? "");
  return host === "" || unreachable ? [] : [host];
}

function targets(node: DefaultTreeAdapterTypes.Node): string[] {
  const own = "attrs" in node ? node.attrs.filter((attr) => ["href", "src"].includes(attr.name)).map((attr) => attr.value) : [];
  return "childNodes" in node ? [...own, ...node.childNodes.flatMap(targets)] : own;
}

function hosts(text: string): string[] {
  const pages = [text, ...renderers.map((renderer) => renderer.render(text))];
  const bare = renderers[0].linkify.match(text) ?? [];
  return [text, ...pages.flatMap((html) => targets(parse(html))), ...bare.map((link) => link.url)].flatMap(hostOf);
}

const texts = JSON.parse(readFileSync(0, "utf8")) as string[];
process.stdout.write(JSON.stringify(texts.map(hosts)));
