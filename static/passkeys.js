// allauth's script tells only the browser's console when a passkey fails.
document.addEventListener("allauth.error", (event) => {
  event.preventDefault();
  const reasons = {
    SecurityError: "A passkey works only at a host name, such as localhost, and not at an IP address.",
    InvalidStateError: "This device already holds a passkey for your account.",
  };
  const notice = document.getElementById("passkey-error");
  notice.querySelector("p").textContent =
    reasons[event.detail.exception.name] ?? "No passkey was used. Try again, or choose another way.";
  notice.hidden = false;
});
