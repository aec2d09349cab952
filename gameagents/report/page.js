const FRAME_MILLISECONDS = 100;

for (const episode of document.querySelectorAll(".episode")) {
  const frames = [...episode.querySelectorAll("img")];
  const slider = episode.querySelector("input");
  const playButton = episode.querySelector(".play");
  let timer = null;

  const show = (index) => {
    slider.value = index;
    frames.forEach((frame, place) => (frame.hidden = place !== slider.valueAsNumber));
  };
  const isAtEnd = () => slider.valueAsNumber === frames.length - 1;
  const pause = () => {
    clearInterval(timer);
    timer = null;
    playButton.textContent = "Play";
  };
  const play = () => {
    if (isAtEnd()) show(0);
    timer = setInterval(() => (isAtEnd() ? pause() : show(slider.valueAsNumber + 1)), FRAME_MILLISECONDS);
    playButton.textContent = "Pause";
  };
  const step = (distance) => () => {
    pause();
    show(slider.valueAsNumber + distance);
  };

  slider.addEventListener("input", step(0));
  episode.querySelector(".back").addEventListener("click", step(-1));
  episode.querySelector(".next").addEventListener("click", step(1));
  playButton.addEventListener("click", () => (timer === null ? play() : pause()));
}
