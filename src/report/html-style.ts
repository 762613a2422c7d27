import { markup } from './markup.js';

export const STYLE = markup`
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2028; --muted: #59636f; --line: #dde1e6;
  --fill: #eff1f4; --red: #c1272d; --amber: #976000; --green: #1a7a3e; --violet: #7443c9; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0f1217; --card: #181c23; --text: #e4e8ee; --muted: #9aa4b1; --line: #2d343e;
    --fill: #232933; --red: #ff8080; --amber: #e8b04b; --green: #5fcf87; --violet: #bb9bff; }
}
* { box-sizing: border-box; }
body { max-width: 66rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; background: var(--page); color: var(--text);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.45rem; }
h2 { margin: 0; font-size: 1.1rem; }
h3 { margin: 0; font-size: 1rem; font-weight: 600; }
p { margin: .2rem 0 0; }
code, .chain, .rule { font: .82rem/1.5 ui-monospace, Menlo, Consolas, monospace; }
code { padding: .1rem .4rem; border-radius: 4px; background: var(--fill); user-select: all; }
.muted, figcaption, summary, .chain { color: var(--muted); }
.losing-data, .error { --tone: var(--red); }
.review, .warning { --tone: var(--amber); }
.unchecked { --tone: var(--violet); }
.ok { --tone: var(--green); }
.info { --tone: var(--muted); }
section { margin-top: 1rem; padding: .8rem 1rem; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
section > header { display: flex; flex-wrap: wrap; gap: .2rem .7rem; align-items: baseline; }
section > header > .muted { margin-left: auto; }
.verdict { padding: .1rem .5rem; border-radius: 4px; background: var(--tone); color: var(--card); font-size: .75rem;
  font-weight: 700; text-transform: uppercase; }
.chain { display: flex; flex-wrap: wrap; gap: 0 .5rem; margin: .3rem 0 0; padding: 0; list-style: none; }
.chain li + li::before { content: "→ "; }
.missing { color: var(--red); }
article { display: grid; grid-template-columns: minmax(0, 1fr) 16rem; gap: .5rem 1.5rem; margin-top: .7rem;
  padding-top: .7rem; border-top: 1px solid var(--line); }
.rule { color: var(--tone); font-weight: 700; }
.action { display: flex; gap: .4rem; align-items: baseline; margin-top: .3rem; }
.action span { flex: 0 0 2.6rem; color: var(--muted); }
figure { margin: .3rem 0 0; }
svg { display: block; width: 100%; fill: var(--tone); }
.track { fill: var(--fill); }
figcaption { display: flex; justify-content: space-between; margin-top: .2rem; font-size: .72rem; }
details { margin-top: .6rem; }
summary { cursor: pointer; }
@media (max-width: 44rem) {
  article { grid-template-columns: minmax(0, 1fr); }
  section > header > .muted { flex-basis: 100%; }
}
`;
