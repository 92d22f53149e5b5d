export function render() {
  document.body.textContent = "Not built yet.";
}
