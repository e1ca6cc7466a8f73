package shape

import (
	"slices"
	"strings"
)

// vocabulary is what filler is made of. After a space, each word is one token for
// Llama 2 and 3, Qwen3, Gemma 3, DeepSeek V3 and GPT-2. Changing the list changes
// every filled prompt.
var vocabulary = strings.Fields(`
	a b c d e f g h i j k l m n o p q r s t u v w x y z am an as at be by do go he if in is it me my no
	of on or so to up us we act add age air all and any arm art ask bad bag bar bed big box boy bus but
	buy can car cat cup cut day dog dry ear eat egg end eye far few fit fly for fun gas get hat her him
	his hot how ice job key law lay leg let lie lot low man map may mix net new not now odd off oil old
	one our out own pay pen put red row run say sea see set she sit six sky son sun tax tea ten the top
	try two use war way who why win yes yet you able area away back ball band bank base bear best bird
	blue boat body book both call calm card care case city cold come cook cool cost dark date deal deep
	door down draw drop each east easy edge even face fact fall farm fast feel file fill find fine fire
	fish five flat food foot form four free full game gift give glad gold good grow hair half hall hand
	hard head hear heat help here high hill hold home hope hour idea iron join keep kind king lake land
	last late lead left life line list live long look main make mark meet milk mind moon move name near
	need news next note open page park part path pick plan play pull rain read rest rich ride ring road
	rock room rule safe salt sand ship shop show side sign size slow snow soft song star step talk team
	tell time town tree turn view walk wall warm wave week west wide wind wood word work year about
	above after again apple beach begin black board bread bring brown build carry chair check child
	class clean clear clock close cloud coast count cover dance dream drink drive early earth eight
	enter event field floor focus fresh front fruit glass grass great green group guide happy heart
	heavy horse hotel house large laugh learn level light local money month music night north ocean
	offer order paint paper party peace piece place plant point power price quick quiet radio reach
	ready right river round scale seven shape share sheet short sleep small sound south space stand
	start stone story study sweet table thing think three today train under value voice watch water
	wheel white world write young across action always animal answer around before behind better bottle
	branch bridge bright camera center change choice circle coffee common corner course design dinner
	doctor during effect energy enough family figure finger flower follow forest friend future garden
	ground growth health island letter listen little market matter member method middle minute moment
	mother nature number object office orange people period person planet player public reason record
	report result school season second silver simple spring square street strong summer system travel
	valley window winter yellow account address against already another article balance because between
	brother capital central century chapter company country culture current evening example explain
	feature foreign forward freedom general history holiday journey kitchen library machine measure
	meeting message million morning natural network nothing outside pattern picture present problem
	process product program project quality quarter science section service several society special
	station student subject support surface teacher through tonight traffic village weather welcome
	without activity anything approach audience building business calendar campaign capacity children
	complete computer consider continue decision describe discover distance document election exercise
	festival function hospital industry interest language location magazine material medicine mountain
	movement national neighbor ordinary personal physical position possible practice pressure property
	question remember research shoulder solution standard strength surprise together tomorrow training
	adventure afternoon agreement attention available beautiful beginning breakfast challenge character
	community condition different difficult direction education equipment excellent important knowledge
	necessary newspaper operation paragraph president professor situation something statement structure
	telephone therefore yesterday atmosphere background collection comparison conference connection
	department difference discussion everything experience expression foundation generation government
	impossible individual instrument literature management particular population production restaurant
	technology television themselves throughout understand university`)

// Vocabulary returns the words of filler, each one token for common tokenizers.
func Vocabulary() []string { return slices.Clone(vocabulary) }
